"""The default features, with the real weights, on synthetic clips that pan over two photos."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import spdjax
from spdjax import codes
from spdjax.features import extractor


def pan(photo, seed, speed=4):
    top, left = np.random.default_rng(seed).integers((60, 60), (140, 200))
    picture = load_sample_image(f"{photo}.jpg")
    return [picture[top : top + 240, left + speed * step :][:, :320] for step in range(15)]


@pytest.fixture(scope="module")
def model(published_network, write_video, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pans")
    for photo in ("china", "flower"):
        for seed in range(5):
            write_video(folder / photo / f"{seed}.mp4", pan(photo, seed))
    spdjax.fit(folder).save(path := folder.parent / "pans.spdjax")
    return path


def test_clips_pictures_and_foreign_clips(command, model, write_video, rng):
    write_video(Path("clip.mp4"), pan("flower", 9))
    write_video(Path("still.mp4"), pan("china", 9, speed=0), "libx264", g="5")
    Image.fromarray(pan("china", 9)[0]).save("picture.jpg")
    write_video(Path("noise.mp4"), rng.integers(256, size=(15, 240, 320), dtype=np.uint8))
    queries = "clip.mp4", "still.mp4", "picture.jpg", "noise.mp4"
    results = command.json("classify", model, *queries)["results"]
    assert [each["label"] for each in results[:3]] == ["flower", "china", "china"]
    assert (results[0]["unfamiliar"], results[3]["unfamiliar"]) == (False, True)
    assert spdjax.load(model).read(queries).moving.tolist() == [True, False, False, True]


def test_bfloat16_and_float32_give_nearly_one_code(model, write_video, tmp_path, monkeypatch):
    query, found = write_video(tmp_path / "clip.mp4", pan("flower", 9)), []
    for rounded in (False, True):
        monkeypatch.setenv("SPDJAX_CACHE", str(tmp_path / str(rounded)))
        monkeypatch.setattr(extractor, "_has_bfloat16", lambda device, rounded=rounded: rounded)
        extractor._prepared.cache_clear()
        found.append(spdjax.load(model).features(query))
    extractor._prepared.cache_clear()
    assert 0 < np.abs(found[0] - found[1]).max() < 0.2
    assert np.unpackbits(np.bitwise_xor(*map(codes.from_signs, found))).sum() <= 3
