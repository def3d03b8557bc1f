import base64
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from spdjax import data, metrics
from spdjax.archive import Answer, Match
from spdjax.report.evaluation import Evaluation
from spdjax.report.pages import write_evaluation, write_search
from spdjax.report.text import printable
from spdjax.report.thumbnails import Thumbnails

AWKWARD = ['<script>alert("x")</script>', '" onload="x', "$\\frac{$ {{ 7*7 }} 猫", "a\x1b\udce9"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


@pytest.fixture
def sets(rng):
    frames = rng.integers(0, 256, (4, 3, 5, 5), np.uint8)
    return data.ImageSets.from_arrays(frames, AWKWARD, names=AWKWARD)


def test_names_and_labels_stay_text_in_a_self_contained_page(tmp_path, sets):
    matches = [Match(text, text, 3, None, None, False) for text in AWKWARD]
    examples = [(Answer(text, text, None, None, matches), AWKWARD[0]) for text in AWKWARD]
    curve = np.linspace(0, 1, 5)
    evaluation = Evaluation(
        sets, None, 0.25, metrics.calibration([0.5], [True]), 0, metrics.Score(0.5), AWKWARD,
        np.eye(4, dtype=int), curve, curve, curve, {"loss": curve, "accuracy": curve}, examples,
    )  # fmt: skip
    write_evaluation(tmp_path / "page.html", evaluation, AWKWARD[0])
    page = Page(tmp_path / "page.html")
    assert not page.tags & {"script", "link"} and "onload" not in dict(page.attributes)
    assert all(printable(text) in page.text for text in AWKWARD)
    marks = [value for name, value in page.attributes if name == "class"]
    assert (marks.count("set right"), marks.count("set wrong")) == (1 + 4, 3 + 12)
    sources = [value for name, value in page.attributes if name in ("src", "href")]
    assert len(sources) == 5 + 20 and all(source.startswith("data:") for source in sources)
    confusion = ElementTree.fromstring(base64.b64decode(sources[1].partition(",")[2]))
    assert "$\\frac{$ {{…" in "".join(confusion.itertext())


def test_a_set_whose_files_are_gone_keeps_its_place(tmp_path):
    match = Match(str(tmp_path / "gone.mp4"), None, 7, 1.0, 5.0, False)
    write_search(tmp_path / "page.html", [Answer(AWKWARD[0], None, None, None, [match])], "", None)
    text = Page(tmp_path / "page.html").text
    assert "file not found" in text and "gone.mp4" in text and "distance 7" in text


def test_thumbnails_come_from_the_named_set(tmp_path):
    (tmp_path / "red").mkdir()
    Image.new("RGB", (9, 7), "red").save(tmp_path / "red" / "0.png")
    frames = np.uint8([0, 0, 200, 200])[:, None, None] * np.ones((5, 5), np.uint8)
    np.savez(tmp_path / "a#b.npz", frames=frames, offsets=[0, 2, 4])
    np.save(tmp_path / "features.npy", np.arange(6.0).reshape(3, 2))
    thumbnails = Thumbnails([], None)
    for name, color in {"red": (255, 0, 0), "a#b.npz#1": 200, "features.npy": (103, 0, 31)}.items():
        picture = np.asarray(Image.open(io.BytesIO(thumbnails(str(tmp_path / name)))))
        np.testing.assert_allclose(picture[30, 30], color, atol=3)
