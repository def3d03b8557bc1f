from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdjax
from spdjax import data
from spdjax.recipes import inputs
from spdjax.train import feed
from spdjax.train.paper import default_dims


def test_it_learns_and_survives_a_file(problem, settings, tmp_path):
    train, test = problem
    hasher = spdjax.fit(train, **settings)
    assert np.mean(hasher.predict(test) == test.labels) > 0.85
    assert hasher.history["loss"][-1] < hasher.history["loss"][0]
    index = spdjax.Index(hasher)
    index.add(train)
    assert np.mean(train.labels[index.search(test, k=1)[1][:, 0]] == test.labels) > 0.85

    hasher.save(tmp_path / "model")
    loaded = spdjax.load(tmp_path / "model")
    assert_array_equal(loaded.encode(test), hasher.encode(test))
    assert_array_equal(loaded.predict(test), hasher.predict(test))
    assert loaded.settings == hasher.settings
    assert hasher.encode(test).shape == (32, 8)


def test_frames_and_their_matrices_train_the_same_paper_network(problem):
    train, test = problem
    long = data.ImageSets.from_arrays([np.tile(s, (3, 1)) for s in train], train.labels)
    for sets in (train, long):
        a, b = (
            spdjax.fit(x, train.labels, recipe="paper", epochs=2, batch_size=10)
            for x in (sets, data.covariances(sets))
        )
        assert_allclose(a.features(test), b.features(data.covariances(test)), atol=2e-3)


def test_matrices_of_low_rank_train_as_factors_with_the_same_result(rng, monkeypatch):
    x = data.covariances([rng.normal(size=(1 + i % 4, 16)) for i in range(12)])
    assert inputs.factored(x, 4).factor.shape == (12, 3, 16)
    assert_allclose(spdjax.linalg.dense(inputs.factored(x, 4)), x, atol=1e-4)
    for other in (x + 1e-3 * np.eye(16), np.triu(x), x * np.nan, -x):
        assert inputs.factored(other, 4) is None
    assert inputs.factored(x, 2) is None

    fast = spdjax.fit(x, np.arange(12) % 2, recipe="paper", epochs=2)
    monkeypatch.setattr(inputs, "factored", lambda *_: None)
    plain = spdjax.fit(x, np.arange(12) % 2, recipe="paper", epochs=2)
    assert_allclose(fast.features(x), plain.features(x), atol=2e-3)


def test_streaming_equals_holding_the_data(problem, settings, monkeypatch):
    train, test = problem
    held = spdjax.fit(train, **settings)
    monkeypatch.setattr(feed, "_budget", lambda: 0)
    assert_allclose(spdjax.fit(train, **settings).features(test), held.features(test), atol=5e-3)


def test_degenerate_sets_train(problem, settings):
    train, _ = problem
    arrays = [train[0][:1], np.ones((6, 9), np.float32), np.zeros((6, 9), np.float32), *train]
    sets = data.ImageSets.from_arrays(arrays[:32], train.labels)
    assert np.isfinite(spdjax.fit(sets, **settings).features(sets)).all()


def test_two_sets_are_enough_for_any_code_length():
    matrices = np.stack([np.diag([1.0, 0]), np.diag([0, 1.0])])
    for length in (1, 77):
        hasher = spdjax.fit(matrices, [True, False], bits=length)
        assert hasher.features(matrices).shape == (2, length)
        assert hasher.predict(matrices).tolist() == [True, False]


@pytest.mark.parametrize("factor", [255, 1e-6])
def test_the_kernel_machine_ignores_the_scale_of_the_data(problem, factor):
    scaled = [replace(sets, frames=sets.frames * np.float32(factor)) for sets in problem]
    plain, other = (spdjax.fit(train).predict_proba(test) for train, test in (problem, scaled))
    assert_allclose(other, plain, atol=0.02)


def test_the_kernel_machine_reads_the_mean_when_only_that_differs(rng):
    labels = np.arange(64) % 2
    arrays = np.float32(1e3 + rng.normal(size=(64, 8, 9)) + 2 * labels[:, None, None])
    train, test = data.ImageSets.from_arrays(arrays, labels, is_train=np.arange(64) < 32).split()
    hasher = spdjax.fit(train)
    assert np.mean(hasher.predict(test) == test.labels) > 0.9
    with pytest.raises(ValueError, match="keep_mean=False"):
        hasher.encode(data.covariances(test))


def test_the_kernel_machine_learns_from_sets_beyond_its_anchors(problem):
    train, test = problem
    hasher = spdjax.fit(train, anchors=12)
    assert hasher.network.kernel.anchors.any(1).sum() == 12  # the other rows are padding
    assert np.mean(hasher.predict(test) == test.labels) > 0.85


def test_the_kernel_machine_classifies_queries_far_shorter_than_its_sets(rng):
    labels = np.arange(64) % 2
    scales = np.exp(np.eye(2).repeat([2, 7], 1) * 2)[labels, None]
    frames = np.float32(rng.normal(size=(64, 24, 9)) * scales)
    hasher = spdjax.fit(list(frames[:32]), labels[:32])
    assert np.mean(hasher.predict(list(frames[32:, :3])) == labels[32:]) > 0.9


def test_queries_must_suit_the_model(problem, settings):
    train, test = problem
    hasher = spdjax.fit(train, **settings)
    assert hasher.encode(test.take(slice(0))).shape == (0, 8)
    with pytest.raises(ValueError, match="9 features, but these sets have 4"):
        hasher.predict([np.ones((5, 4))])
    with pytest.raises(ValueError, match="divided by 255"):
        hasher.predict([np.ones((5, 9), np.uint8)])


def test_default_codes_tell_sets_apart_even_within_very_distinct_classes(rng):
    labels = np.arange(64) % 8
    frames = rng.normal(size=(64, 40, 8)) * (1 + 30 * np.eye(8)[labels, None])
    matrices = frames.mT @ frames
    assert len(np.unique(spdjax.fit(matrices, labels).encode(matrices), axis=0)) > 50


def test_the_papers_widths_follow_the_data():
    assert default_dims(400) == (400, 200, 100, 50)
    assert default_dims(1) == (1, 1, 1, 1)


def test_spdnet_has_features_but_no_codes(problem):
    hasher = spdjax.fit(problem[0], recipe="spdnet", dims=(9, 4), epochs=1)
    assert hasher.features(problem[1]).shape == (32, 16)
    with pytest.raises(ValueError, match="no codes"):
        hasher.encode(problem[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, 1]}, r"3 sets.*\(2,\)"),
        ({"labels": None, "epochs": 1}, "no labels"),
        ({"labels": [0, np.nan, 1]}, "set 1 has no label"),
        ({"labels": [0, "a", 1]}, "set 1 has label 'a'"),
        ({"labels": [7, 7, 7]}, "2 classes"),
        ({"dims": (3, 2)}, "start at the sets' 2"),
        ({"dims": (2, 3)}, "do not grow"),
        ({"labels": [0, 0.5, 1]}, "set 1 has label 0.5"),
        ({"seed": -1}, "seed"),
        ({"bits": 0}, "bits"),
        ({"recipe": "best"}, "default, paper"),
        ({"momentum": 0.9}, "no setting 'momentum'"),
        ({"sets": np.eye(2) * np.array([1, 1, np.nan])[:, None, None]}, "set 2 holds NaN"),
    ],
)
def test_bad_input_is_named(arguments, message, settings):
    good = {"sets": np.ones((3, 2, 2)), "labels": [0, 1, 0]}
    with pytest.raises((ValueError, TypeError), match=message):
        spdjax.fit(**good | settings | arguments)
