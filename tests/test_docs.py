import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from spdjax import data, metrics

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_api_reference_is_current():
    reference = runpy.run_path(ROOT / "docs" / "build_api.py")["reference"]()
    assert reference == (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), "run build_api.py"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dims"), [("fpha", (63, 48)), ("ucf10", (384, 96))])
def test_the_loop_in_the_guide_to_the_layers_learns_real_data(name, dims, real_data, request):
    namespace = {}
    exec(examples(ROOT / "docs" / "layers.md")[0], namespace)
    if name == "ucf10":
        network = request.getfixturevalue("published_network")
        sets = data.load(real_data / name, features=network).matrices()
    else:
        sets = data.load(real_data / name)
    train, test = sets.split()
    classes, labels = np.unique(train.labels, return_inverse=True)
    predict = namespace["train"](train.matrices, labels, dims)
    (_, database), (guesses, queries) = predict(train.matrices), predict(test.matrices)
    distances = np.bitwise_count(np.asarray(queries)[:, None] ^ np.asarray(database)).sum(-1)
    accuracy = metrics.accuracy(classes[guesses], test.labels)
    precision = metrics.mean_average_precision(distances, test.labels, train.labels)
    print(f"{name}: accuracy {accuracy:.1%}, mAP {precision:.1%}")
    assert min(accuracy, precision) >= 0.88
