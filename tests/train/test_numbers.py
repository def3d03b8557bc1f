"""The units of the features, and sets that hold little or nothing. All the data is synthetic."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import spdjax
from spdjax import data


def accuracy(hasher, sets):
    return np.mean(hasher.predict(sets) == sets.labels)


def as_matrices(sets, ridge):
    matrices = data.covariances(sets) if ridge else np.float32([np.cov(s.T) for s in sets])
    return data.Matrices(matrices, labels=sets.labels)


@pytest.mark.parametrize("form", ["frames", "matrices"])
def test_the_default_ignores_the_units_of_each_feature(problem, form):
    def probabilities(units):
        parts = [replace(sets, frames=np.float32(sets.frames * units)) for sets in problem]
        train, test = parts if form == "frames" else (as_matrices(sets, False) for sets in parts)
        return spdjax.fit(train).predict_proba(test)

    assert_allclose(probabilities(np.logspace(-15, 15, 9)), probabilities(1), atol=0.02)


@pytest.mark.parametrize("form", ["frames", "matrices", "matrices with the usual ridge"])
def test_a_class_that_shows_only_in_small_units_survives_the_bimap(rng, form):
    labels = np.arange(64) % 2
    frames = rng.normal(size=(64, 64, 32))
    frames[..., :8] *= (1 + labels[:, None, None]) / 200
    parts = data.ImageSets.from_arrays(np.float32(frames), labels, is_train=np.arange(64) < 32)
    train, test = (
        s if form == "frames" else as_matrices(s, "ridge" in form) for s in parts.split()
    )
    assert accuracy(spdjax.fit(train, dims=(32, 12)), test) > 0.95


def test_variances_beyond_single_precision_are_refused(problem):
    train = problem[0]
    with pytest.raises(ValueError, match=r"feature 8 has a variance of .* beyond float32"):
        spdjax.fit(replace(train, frames=np.float32(train.frames * ([1] * 8 + [1e-25]))))


@pytest.mark.parametrize("recipe", ["paper", "spdnet"])
def test_sets_with_every_eigenvalue_below_eps_are_refused(problem, recipe):
    tiny = replace(problem[0], frames=problem[0].frames * np.float32(1e-6))
    for sets in (tiny, as_matrices(tiny, False)):
        with pytest.raises(ValueError, match=r"below eps=0\.0001"):
            spdjax.fit(sets, recipe=recipe)


def clips(rng, movement):
    """32 clips of 9 pixels. The class shows in the picture, and in which pixels move."""
    labels = np.arange(32) % 2
    pattern = np.eye(2).repeat([4, 5], 1)[labels, None]
    pictures = 100 + 50 * pattern + 15 * rng.normal(size=(32, 1, 9))
    frames = pictures + movement * (0.1 + pattern) * rng.normal(size=(32, 8, 9))
    return data.ImageSets.from_arrays(np.uint8(frames.clip(0, 255)), labels)


@pytest.mark.parametrize("movement", [0, 20], ids=["trained on stills", "trained on movement"])
def test_still_clips_are_told_apart_by_their_picture(rng, movement):
    hasher = spdjax.fit(clips(rng, movement))
    for stills in (clips(rng, 0), clips(rng, 0.2)):
        assert accuracy(hasher, stills) > 0.9
        assert len(np.unique(hasher.encode(stills), axis=0)) > 28


def test_a_model_says_when_it_has_nothing_to_go_by(rng, settings):
    sets = clips(rng, 20)
    black = np.zeros((8, 9), np.uint8)
    with pytest.warns(UserWarning, match="nothing varies in set 1,"):
        moving, blank = spdjax.fit(sets, **settings).predict_proba([sets[0], black])
    assert moving[0] > 0.5
    assert blank.tolist() == [0.5, 0.5]


def test_sets_with_nothing_to_learn_from_are_refused(rng):
    stills = clips(rng, 0)
    for settings in ({"keep_mean": False}, {"recipe": "paper"}):
        with pytest.raises(ValueError, match=r"covariance of zero|below eps"):
            spdjax.fit(stills, **settings)
    for recipe in ("default", "paper"):
        with pytest.raises(ValueError, match="all the sets are alike"):
            spdjax.fit(clips(rng, 20).take([0] * 32), stills.labels, recipe=recipe)


def test_labels_that_mean_nothing_give_no_confidence(rng):
    train, test = (list(np.float32(rng.normal(size=(32, 8, 9)))) for _ in range(2))
    hasher = spdjax.fit(train, np.arange(32) % 2)
    assert hasher.predict_proba(test).max(1).mean() < 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bits": 1_000_000}, "bits must be at most 4,096"),
        ({"epochs": 10**12}, "epochs must be at most"),
        ({"sets": [np.ones((1, 20_000))] * 2}, "at most 16,384 features"),
        ({"sets": np.ones((20_000, 1, 1)), "labels": np.arange(20_000)}, "at most 16,384 anchors"),
    ],
)
def test_sizes_past_a_limit_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        spdjax.fit(**{"sets": np.ones((2, 2, 2)), "labels": [0, 1]} | arguments)
