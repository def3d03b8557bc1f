import os
import shutil
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

import spdjax
from spdjax import data, metrics
from spdjax.cli import info, main, models
from spdjax.cli.demo import digit_sets
from spdjax.cli.notes import note
from spdjax.cli.outputs import Output
from spdjax.cli.train import holdout

ARCHIVE_COMMANDS = "index", "search", "duplicates", "update", "list", "remove"


def test_search_equals_brute_force_on_the_models_codes(command, built):
    model = spdjax.load(built / "model")
    assert model.preprocessing == data.Preprocessing(size=6)
    sets, query = (data.load(built / name, model.preprocessing) for name in ("clips", "query.mp4"))
    distances = np.unpackbits(model.encode(sets) ^ model.encode(query), -1).sum(-1)
    (result,) = command.json("search", built / "index", built / "query.mp4", "-k", 99)["results"]
    found = [(match["distance"], match["name"], match["label"]) for match in result["matches"]]
    assert sorted(found) == sorted(zip(distances, sets.names, sets.labels, strict=True))
    assert [distance for distance, _, _ in found] == sorted(distances)
    assert [match["label"] for match in result["matches"][:8]] == ["side"] * 8


def test_search_lists_and_reports(command, built):
    queries = built / "query.mp4", built / "clips" / "down" / "0.mp4"
    text = command.text("search", built / "index", *queries, "-k", 9, "--report", "page.html")
    assert (text.count("Nearest to"), text.count("/clips/")) == (2, 19)
    page = Path("page.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == 20
    assert (page.count('"set right"'), page.count('"set wrong"')) == (8, 1)


def test_classify_with_a_model_or_an_index(command, built, monkeypatch):
    monkeypatch.setattr(models, "_PART", 5)
    (result,) = command.json("classify", built / "model", built / "query.mp4")["results"]
    assert result["label"] == "side" and 0.5 < result["probability"] <= 1
    lines = command.text("classify", built / "index", built / "clips").splitlines()
    assert [line.split()[0] for line in lines[2:]] == ["down"] * 8 + ["side"] * 8


def test_evaluate_without_a_split_leaves_each_query_out(command, built):
    shutil.copytree(built / "clips", "clips")
    Path("clips/down/0.mp4").rename("clips/side/mislabelled.mp4")
    result = command.json("evaluate", built / "model", "clips", "--report", "page.html")
    assert result["confusion"] == [[7, 0], [1, 8]]
    assert result["accuracy"] == 15 / 16
    assert "trained on 16 of the 16 queries" in result["summary"]
    model = spdjax.load(built / "model")
    sets = data.load("clips", model.preprocessing)
    codes = model.encode(sets)
    distances = np.unpackbits(codes[:, None] ^ codes, -1).sum(-1)
    expected = metrics.mean_average_precision(
        distances, sets.labels, sets.labels, leave_one_out=True
    )
    assert result["map"] == pytest.approx(expected)
    assert Path("page.html").read_text("utf-8").count("data:image/svg+xml") == 5


def test_a_split_is_kept(command, built, training):
    shutil.copytree(built / "clips", "clips/train")
    Path("clips/test/side").mkdir(parents=True)
    shutil.copy(built / "query.mp4", "clips/test/side")
    trained = command.json("train", "clips", *training[2:], "-o", "model")
    assert (trained["sets"], trained["held_out"]) == (16, 1)
    for arguments in (["clips"], ["clips/test", "--database", "clips/train"]):
        result = command.json("evaluate", "model", *arguments)
        assert (result["queries"], result["database"], result["accuracy"]) == (1, 16, 1)
    assert "leave out --holdout" in command.error("train", "clips", "-o", "m", "--holdout", 0.5)


def test_evaluate_finds_the_sets_that_training_never_saw(command, built):
    shutil.copytree(built / "clips", "clips")
    shutil.copy(built / "query.mp4", "clips/side")
    result = command.json("evaluate", built / "model", "clips")
    assert (result["queries"], result["database"]) == (1, 16)
    assert "flatter" not in result["summary"]


def test_holdout_keeps_every_class_in_training():
    sets = data.Matrices(np.ones((13, 1, 1)), labels=[0] * 10 + [1] * 2 + [2], groups=np.arange(13))
    assert sets.labels[holdout(sets, 0.3)].tolist() == [0, 0, 0, 1]


def test_adding_to_an_index(command, built):
    shutil.copy(built / "index", "index")
    for path in ("more/a.mp4", "more/2024/may/b.mp4"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built / "query.mp4", path)
    adding = "index", built / "model", "more", "more/a.mp4", built / "clips/side", "-o", "index"
    assert "--add" in command.error(*adding)
    result = command.json(*adding, "--add")
    assert (result["added"], result["updated"], result["sets"]) == (2, 8, 18)
    assert command.json("info", "index")["labels"] == {"down": 8, "side": 8}
    assert "more/2024/may/b.mp4" in command.text("search", "index", "more/a.mp4")


def test_codes_of_two_models_are_never_mixed(command, built, training):
    command.text(*training, "-o", "other", "--seed", 1)
    shutil.copy(built / "index", "index")
    error = command.error("index", "other", built / "query.mp4", "-o", "index", "--add")
    assert "another model" in error
    assert Path("index").read_bytes() == (built / "index").read_bytes()


def test_nothing_is_overwritten_unasked(command, built, training):
    Path("mine").write_text("precious")
    for arguments in (
        [*training, "-o"],
        ["index", built / "model", built / "clips", "-o"],
        ["search", built / "index", built / "query.mp4", "--report"],
        ["evaluate", built / "model", built / "clips", "--report"],
        ["demo", "--report"],
    ):
        assert "mine already exists" in command.error(*arguments, "mine")
    assert "not a spdjax file" in command.error(
        "index", built / "model", built / "query.mp4", "-o", "mine", "--add"
    )
    assert Path("mine").read_text() == "precious"
    command.text("index", built / "model", built / "query.mp4", "-o", "mine", "--force")
    assert len(spdjax.load("mine")) == 1
    assert "also an input" in command.error(
        "index", "mine", built / "clips", "-o", "mine", "--force"
    )


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    output = Output(tmp_path / "out", overwrite=False)
    output.path.write_text("precious")
    with pytest.raises(ValueError, match="while this command ran"):
        output.write(Path.unlink)
    assert output.path.exists()


def test_mistakes_get_one_line(command, built, rng):
    model, index, clips, query = (built / n for n in ("model", "index", "clips", "query.mp4"))
    Path("broken\n\x1b[2J.mp4").write_text("not a video")
    np.save("wide.npy", rng.random((5, 7)))
    np.save("photo.npy", np.zeros((1, 6, 6), np.uint8))
    np.savez("matrices.npz", X=[np.eye(3)] * 2, y=[0, 1])
    shutil.copytree(clips / "side", "one/side")
    for arguments, message in [
        (["train", "absent", "-o", "m"], "no file or folder absent"),
        (["train", clips, "-o", "absent/m"], "no folder"),
        (["train", clips, "-o", "one"], "is a folder"),
        (["train", clips / "side", "-o", "m"], "no labels"),
        (["train", "one", "-o", "m", "--size", 6], "only 'side'"),
        (["train", clips, "-o", "m", "--size", 500], "limit is 4,096"),
        (["train", clips, "-o", "m", "--dims", "9,3", "--features", "pixels"], "400 features"),
        (["train", "matrices.npz", "-o", "m", "--size", 8], "leave out the options for frames"),
        (["search", model, query], "not an index"),
        (["search", query, index], "not a spdjax file"),
        (["search", "absent", query], "absent: No such file"),
        (["search", index, "broken\n\x1b[2J.mp4"], r"broken\n\x1b[2J.mp4: it is damaged"),
        (["search", index, "photo.npy"], "has one frame"),
        (["classify", model, "wide.npy"], "preprocessing is for pictures"),
    ]:
        assert message in command.error(*arguments)
    assert not {"m", "m.checkpoint"} & set(os.listdir())  # noqa: PTH208


def test_pictures_are_refused_by_a_model_of_features(command, built):
    spdjax.load(built / "model").replace(preprocessing=None).save("model")
    assert "trained on features" in command.error("classify", "model", built / "query.mp4")
    np.save("frames.npy", data.load(built / "query.mp4", data.Preprocessing(size=6)).frames)
    assert command.json("classify", "model", "frames.npy")["results"][0]["label"] == "side"
    np.save("frames.npy", np.ones((4, 5)))
    assert "frames.npy has 5 features" in command.error("classify", "model", "frames.npy")


def test_an_unlabelled_path_costs_the_others_no_labels(command, built):
    command.text("index", built / "model", built / "clips", built / "query.mp4", "-o", "index")
    described = command.json("info", "index")
    assert (described["sets"], described["labels"]) == (17, {"down": 8, "side": 8})


def test_one_clip_a_class_is_still_classified(command, built):
    for label in ("side", "slant"):
        Path("clips", label).mkdir(parents=True)
        shutil.copy(built / "query.mp4", f"clips/{label}")
    result = command.json("evaluate", built / "model", "clips", "--report", "page.html")
    assert (result["accuracy"], result["map"], result["skipped"]) == (0.5, None, 2)
    assert "never learned 1 label of the queries, such as 'slant'" in result["summary"]
    train = "train", "clips", "-o", "m", "--features", "pixels"
    assert "no class has a second" in command.error(*train, "--holdout", 0.5)
    assert "one frame at --step 9" in command.error(*train, "--step", 9)


def test_a_single_picture_is_classified_by_its_look(built, capsys, tmp_path):
    np.save(tmp_path / "photo.npy", np.zeros((1, 6, 6), np.uint8))
    paths = built / "model", built / "query.mp4", tmp_path / "photo.npy"
    assert main(["classify", *map(str, paths)]) == 0
    output = capsys.readouterr()
    assert "photo.npy" in output.out and "one frame" not in output.err


def test_an_absent_accelerator_is_an_error(command, built):
    absent = "gpu" if jax.default_backend() == "tpu" else "tpu"
    assert f"no {absent.upper()}" in command.error("info", built / "model", "--accelerator", absent)


def test_notes_and_warnings_print_once_as_plain_lines(monkeypatch, capsys):
    def run(options):
        for _ in range(2):
            note("A note.")
            warnings.warn("A warning\n  on two lines.", stacklevel=1)
        return {}, ""

    monkeypatch.setattr(info, "run_info", run)
    warnings.simplefilter("always")
    for _ in range(2):
        assert main(["info", "anything"]) == 0
        assert capsys.readouterr().err == "A note.\nA warning on two lines.\n"


def test_info(command, built):
    model, index, clips = (command.json("info", built / n) for n in ("model", "index", "clips"))
    assert (model["kind"], model["bits"], model["classes"]) == ("model", 16, ["down", "side"])
    assert (index["kind"], index["sets"], index["preprocessing"]["size"]) == ("index", 16, [6, 6])
    assert (clips["sets"], clips["frames"]) == (16, {"fewest": 8, "most": 8})
    assert "down: 8, side: 8" in command.text("info", built / "index")


@pytest.mark.parametrize(
    "name", ["demo", "train", "classify", "evaluate", "info", *ARCHIVE_COMMANDS]
)
def test_help_and_usage_errors(capsys, name):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"  spdjax {name} " in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main([name, "--unknown"])
    assert capsys.readouterr().err.count("\n") == 1


def test_the_demo_shares_no_image_between_training_and_test():
    training, test = ({frame.tobytes() for frame in half.frames} for half in digit_sets().split())
    assert len(training) > 400 and len(test) > 400 and not training & test


def test_the_demo_learns(command):
    result = command.json("demo")
    assert result["accuracy"] > 0.8 and result["map"] > 0.8
