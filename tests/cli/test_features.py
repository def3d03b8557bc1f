"""The commands and `spdjax.fit` through a frame network, which here is tiny and untrained."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import spdjax
from spdjax import data
from spdjax.cli import main
from spdjax.features import Extractor, weights


def waves(label, seed, frames=10):
    """Synthetic stripes that drift sideways or downward, in a colour that depends on the seed."""
    rng = np.random.default_rng([seed, label == "side"])
    lines = np.sin(np.arange(64) / rng.uniform(2, 3) + np.arange(frames)[:, None])
    grey = np.broadcast_to(
        lines[:, None] if label == "side" else lines[..., None], (frames, 64, 64)
    )
    return np.uint8(rng.uniform(115, 140, 3) + 80 * grey[..., None])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, write_video, tiny_network):
    """Holds clips/, of six sources a class with two clips each, and their model."""
    folder = tmp_path_factory.mktemp("features")
    for label in ("down", "side"):
        for source in range(6):
            frames = waves(label, source, 12)
            for clip in range(2):
                path = folder / "clips" / label / f"{label}{source}_{clip}.mp4"
                write_video(path, frames[clip : clip + 10])
    write_video(folder / "query.mp4", waves("side", 9))
    line = ["train", folder / "clips", "-o", folder / "model", "--features", tiny_network]
    assert main([*map(str, line)]) == 0
    return folder


@pytest.fixture
def tiny_by_default(monkeypatch, tiny_network):
    monkeypatch.setattr(weights, "_fetch", lambda name, file: tiny_network / file)


def test_pictures_go_through_the_network_unless_pixels_are_asked_for(
    command, folder, tiny_by_default
):
    def preprocessing(*options):
        command.json("train", folder / "clips", "-o", "model", "--force", *options)
        return spdjax.load("model").preprocessing

    assert preprocessing().name == preprocessing("--step", "2").name == "dinov2-small"
    assert preprocessing("--size", "6").size == (6, 6)
    assert "for pixels" in command.error(
        "train", folder / "clips", "-o", "x", "--color", "--features", "dinov2-small"
    )
    assert spdjax.fit(folder / "clips").preprocessing.name == "dinov2-small"
    assert spdjax.fit(folder / "clips", features="pixels").preprocessing.size == (20, 20)


def test_clips_pictures_and_still_clips_are_classified(command, folder, write_video):
    picture = waves("side", 9)[0]
    Image.fromarray(picture).save("picture.png")
    write_video(Path("still.mp4"), [picture] * 10)
    queries = folder / "query.mp4", "picture.png", "still.mp4"
    results = command.json("classify", folder / "model", *queries)["results"]
    assert [each["label"] for each in results] == ["side"] * 3
    assert not results[0]["unfamiliar"]


def test_blank_and_foreign_clips_are_unfamiliar(command, folder, write_video, rng):
    write_video(Path("black.mp4"), np.zeros((10, 64, 64), np.uint8))
    write_video(Path("noise.mp4"), rng.integers(90, size=(10, 64, 64, 3), dtype=np.uint8))
    black, noise = command.json("classify", folder / "model", "black.mp4", "noise.mp4")["results"]
    assert (black["unfamiliar"], noise["unfamiliar"], black["probability"]) == (True, True, 0.5)
    assert "%" not in command.text("classify", folder / "model", "black.mp4")
    with pytest.warns(UserWarning, match="nothing varies in .*black.mp4"):
        spdjax.load(folder / "model").predict("black.mp4")


def test_a_blank_training_clip_is_named(command, folder, write_video, tiny_network):
    shutil.copytree(folder / "clips", "clips")
    write_video(Path("clips/down/black.mp4"), np.zeros((10, 64, 64), np.uint8))
    error = command.error("train", "clips", "-o", "model", "--features", tiny_network)
    assert "black.mp4) is blank" in error


def test_a_model_reads_paths_as_it_was_trained(folder):
    model, index = spdjax.load(folder / "model"), spdjax.Index(spdjax.load(folder / "model"))
    assert model.predict(folder / "query.mp4") == "side"
    index.add(folder / "clips")
    index.add([folder / "query.mp4"])
    assert index.labels.tolist() == ["down"] * 12 + ["side"] * 12 + [""]
    distances, ids = index.search(str(folder / "query.mp4"), 13)
    assert distances[0, 0] == 0
    assert {Path(name).parent.name for name in ids[0]} == {"side", folder.name}


def test_sets_of_another_kind_are_refused(folder, tiny_network):
    model, query = spdjax.load(folder / "model"), folder / "query.mp4"
    with pytest.raises(ValueError, match="reads files through"):
        model.predict(data.load(query))
    with pytest.raises(ValueError, match="not read with the features"):
        model.predict(data.load(query, Extractor.of(tiny_network, patches=12)))


def test_the_weights_may_move_but_not_change(command, folder, write_network, tmp_path):
    same, other = write_network(tmp_path / "same"), write_network(tmp_path / "other", seed=1)
    line = "classify", folder / "model", folder / "query.mp4"
    assert command.json(*line, "--features", same) == command.json(*line)
    assert "not those that the model was made with" in command.error(*line, "--features", other)


def test_nothing_is_extracted_twice(command, folder, monkeypatch):
    monkeypatch.delattr(Extractor, "__call__")
    command.json("index", folder / "model", folder / "clips", "-o", "index")
    figures = command.json("evaluate", folder / "model", folder / "clips", "--report", "page.html")
    assert figures["accuracy"] == 1
    assert figures["calibration"]["counts"][-1] == 24
    assert 'alt="Calibration"' in Path("page.html").read_text()


@pytest.mark.parametrize("groups", [(), ("--groups", r"(\w+)_\d")])
def test_a_holdout_keeps_a_source_on_one_side(command, folder, tiny_network, groups):
    line = "train", folder / "clips", "-o", "model", "--features", tiny_network
    assert command.json(*line, "--holdout", "0.3", *groups)["held_out"] in (6, 8, 10)
    model = spdjax.load("model")
    seen = np.isin(model.read(folder / "clips").digests, model.settings["trained_on"])
    np.testing.assert_array_equal(seen[::2], seen[1::2])


def test_a_pattern_must_find_every_source(command, folder):
    error = command.error("train", folder / "clips", "-o", "model", "--groups", "side")
    assert "finds nothing in down/down0_0.mp4" in error


def test_test_sets_are_not_read_for_training(folder, tiny_network, tmp_path):
    shutil.copytree(folder / "clips", tmp_path / "train")
    (tmp_path / "test" / "down").mkdir(parents=True)
    (tmp_path / "test" / "down" / "broken.mp4").write_text("not a video")
    model = spdjax.fit(tmp_path, features=tiny_network, groups=r"[a-z]+\d", sample_weight=[1] * 25)
    assert model.settings["validation_groups"] == 12


@pytest.mark.parametrize("settings", [{"recipe": "paper", "epochs": 40}, {"anchors": 8}])
def test_other_recipes_and_few_anchors_learn_too(folder, tiny_network, settings):
    model = spdjax.fit(folder / "clips", features=tiny_network, **settings)
    answers = model.answers(folder / "clips")
    assert answers.labels.tolist() == ["down"] * 12 + ["side"] * 12
    assert answers.features.shape == (24, 64)


def test_a_network_that_knows_only_change_does_not_guess_at_a_picture(
    folder, tiny_network, tmp_path
):
    Image.fromarray(waves("side", 0)[0]).save(picture := tmp_path / "picture.png")
    model = spdjax.fit(folder / "clips", features=tiny_network, recipe="paper", epochs=1)
    answers = model.answers([picture, folder / "query.mp4"])
    assert answers.unfamiliar.tolist() == [True, False]
    assert answers.probabilities[0].tolist() == [0.5, 0.5]


def test_a_run_resumes_to_the_same_model(folder, tiny_network, tmp_path):
    sets = data.load(folder / "clips", features=tiny_network)
    first, again = (spdjax.fit(sets, checkpoint=tmp_path / "run") for _ in range(2))
    np.testing.assert_array_equal(first.features(sets), again.features(sets))
    assert first.encode(sets.take(slice(0))).shape == (0, 8)
