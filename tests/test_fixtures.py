"""Files of each format version, which every later release must open with the same results.

To add a version, run this file as a script. Never rewrite the files of a released one.
"""

from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdjax
from spdjax import data, encoders, storage

FOLDER = Path(__file__).with_name("fixtures")
VERSIONS = [FOLDER / f"format-{number + 1}" for number in range(storage.FORMAT_VERSION)]
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


@each_version
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_saved_model_gives_its_results(folder, recipe):
    expected, hasher = spdjax.load(folder / "expected"), spdjax.load(folder / f"{recipe}.spdjax")
    sets = data.ImageSets.from_arrays(expected["frames"])
    assert_allclose(hasher.features(sets), expected[recipe], atol=5e-3)
    assert hasher.classes.tolist() == ["calm", "wild"]
    assert hasher.preprocessing.size == (2, 3)


@each_version
def test_a_saved_index_gives_its_results(folder):
    expected, index = spdjax.load(folder / "expected"), spdjax.load(folder / "clips.index")
    distances, ids = index.search(data.ImageSets.from_arrays(expected["frames"]), k=3)
    assert_array_equal(distances, expected["distances"])
    assert ids.tolist() == expected["ids"]
    assert index.labels.tolist() == ["calm", "wild"] * 4


def test_an_index_from_the_earlier_video_reader_finds_its_own_clips():
    """The clips are synthetic. Their pixels differ a little from one reader to another."""
    index = spdjax.load(VERSIONS[0] / "videos.index")
    clips = data.load([VERSIONS[0] / name for name in index.ids], index.encoder.preprocessing)
    distances = np.asarray(index.encoder.query(clips).to(index.codes))
    assert len(np.unique(index.codes, axis=0)) == len(clips) == 6
    assert_array_equal(distances.argmin(1), np.arange(6))


@each_version
def test_saved_encoders_give_their_codes(folder):
    vectors, saved = spdjax.load(folder / "encoders")
    for encoder, codes in saved:
        assert_array_equal(encoder.encode(vectors), codes, type(encoder).__name__)


def write(folder):
    """All the data here is synthetic."""
    folder.mkdir()
    rng, labels = np.random.default_rng(0), ["calm", "wild"] * 4
    frames = np.uint8(
        128 + rng.normal(size=(8, 8, 2, 3)) * np.tile([5, 25], 4)[:, None, None, None]
    )
    sets = data.ImageSets.from_arrays(frames, labels, preprocessing=data.Preprocessing((2, 3)))
    expected = {"frames": frames}
    for recipe in ("paper", "default"):
        hasher = spdjax.fit(sets, recipe=recipe, bits=8, epochs=5)
        hasher.save(folder / f"{recipe}.spdjax")
        expected[recipe] = hasher.features(sets)
    index = spdjax.Index(hasher)
    index.add(sets, ids=[f"clip {number}" for number in range(8)], labels=labels)
    index.save(folder / "clips.index")
    distances, ids = index.search(sets, k=3)
    storage.save(folder / "expected", expected | {"distances": distances, "ids": ids.tolist()})

    x, key = np.float32(rng.normal(size=(300, 8))), jax.random.key(0)
    names = "LSH SKLSH SpectralHashing ITQ ICAHashing RMMH SphericalHashing PQ OPQ DPQ"
    fitted = [getattr(encoders, name).fit(key, x, bits=8) for name in names.split()]
    fitted.append(encoders.SDH.fit(key, x, x[:, 0] > 0, bits=8, anchors=16))
    storage.save(folder / "encoders", [x[:4], [(each, each.encode(x[:4])) for each in fitted]])


if __name__ == "__main__":
    write(VERSIONS[-1])
