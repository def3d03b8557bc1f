import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import spdjax
from spdjax import data
from spdjax.kernel_machine import kernel, regression
from spdjax.recipes import TrainingData
from spdjax.recipes.sample import Sample


def test_a_set_of_weight_zero_has_no_influence(problem, settings):
    train = problem[0]
    junk = [np.full((3, 9), np.nan, np.float32), 1e6 * train[0]]
    weighted = spdjax.fit(
        [*junk, *train],
        [None, "yak", *train.labels],
        sample_weight=[0, 0] + [7] * len(train),
        **settings,
    )
    assert_equal(jax.tree.leaves(weighted), jax.tree.leaves(spdjax.fit(train, **settings)))


def test_a_set_of_tiny_weight_is_harmless(problem):
    train, test = problem
    hasher = spdjax.fit(train, sample_weight=np.where(np.arange(32) < 3, 1e-300, 1))
    assert np.mean(hasher.predict(test) == test.labels) > 0.85


def test_the_heavier_of_two_contradicting_labels_wins(problem, settings):
    train, test = problem
    sets = train.take(np.tile(np.arange(16), 2))
    classes, right = np.unique(train.labels[:16], return_inverse=True)
    labels = classes[np.concatenate([right, (right + 1) % 3])]
    for weights, expected in [([1, 0.02], 1), ([0.02, 1], 0)]:
        hasher = spdjax.fit(sets, labels, sample_weight=np.repeat(weights, 16), **settings)
        assert np.mean(hasher.predict(test) == test.labels) == pytest.approx(expected, abs=0.25)
    assert_allclose(
        jax.nn.softmax(hasher.decision_function(test)), hasher.predict_proba(test), 1e-5
    )


@pytest.mark.parametrize("groups", [np.arange(12), np.repeat([3, 0, 7, 1, 2], [1, 2, 2, 3, 4])])
def test_leaving_a_group_out_equals_refitting(rng, groups):
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.metrics.pairwise import rbf_kernel

    labels = np.arange(12) % 3
    training = TrainingData.of(np.ones((12, 1, 1)), labels, None, rng.uniform(0.1, 3, 12), groups)
    z, weights = np.float32(rng.normal(size=(12, 4)) + labels[:, None]), training.weights
    fitted = kernel.Kernel.fit(z, weights, 1.0)
    best = regression.Ridge.fit(fitted.among_anchors(), Sample(training, np.arange(12)))

    gram = rbf_kernel(np.float64(z), gamma=fitted.rate) + 1e6  # the constant is a free intercept
    logits = np.zeros((12, 3))
    for out in (groups == group for group in np.unique(groups)):
        model = KernelRidge(best.penalty * best.components.scale, kernel="precomputed")
        model.fit(gram[~out][:, ~out], np.eye(3)[labels[~out]], weights[~out])
        whole, rest = (np.average(np.eye(3)[labels], 0, w) for w in (weights, weights * ~out))
        logits[out] = best.gain * (model.predict(gram[out][:, ~out]) + whole - rest)
    losses = -jax.nn.log_softmax(logits)[np.arange(12), labels]
    assert best.cross_entropy == pytest.approx(np.average(losses, weights=weights), rel=1e-3)
    assert best.accuracy == pytest.approx(np.average(logits.argmax(1) == labels, weights=weights))


def sources_with_arbitrary_labels(rng):
    """Four near copies of each of 24 synthetic sources, whose labels say nothing of a new one."""
    groups = np.arange(96) // 4
    frames = rng.normal(size=(24, 12, 9))[groups] + 0.05 * rng.normal(size=(96, 12, 9))
    return data.ImageSets.from_arrays(np.float32(frames), groups % 2), groups


def test_validation_leaves_whole_groups_out(rng):
    sets, groups = sources_with_arbitrary_labels(rng)
    apart = spdjax.fit(sets, groups=np.arange(96)).settings
    together = spdjax.fit(sets, groups=[f"video {group}" for group in groups]).settings
    assert (apart["validation_groups"], together["validation_groups"]) == (96, 24)
    assert apart["validation_accuracy"] > 0.95
    assert together["validation_accuracy"] < 0.75
    assert spdjax.fit(sets).settings["validation_accuracy"] < 0.75  # it finds the copies itself


@pytest.mark.parametrize("contrast", [1.0, 1.6])
def test_the_validation_of_a_few_sets_is_near_the_accuracy_on_new_ones(rng, contrast):
    def sets(count):
        labels = np.arange(count) % 3
        scales = np.where(np.arange(24) // 8 == labels[:, None, None], contrast, 1)
        return list(np.float32(rng.normal(size=(count, 12, 24)) * scales)), labels

    gaps, (frames, labels) = [], sets(90)
    for _ in range(12):
        hasher = spdjax.fit(*sets(9))
        accuracy = np.mean(hasher.predict(frames) == labels)
        gaps.append(hasher.settings["validation_accuracy"] - accuracy)
    assert abs(np.mean(gaps)) < 0.15


def test_groups_that_leave_nothing_to_validate_on_are_set_aside(problem):
    train = problem[0]
    for groups in (np.zeros(32), train.labels):
        assert spdjax.fit(train, groups=groups).settings["validation_groups"] == 32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": [1, 1]}, r"3 sets, but the weights have shape \(2,\)"),
        ({"sample_weight": [1, -1, 1]}, "set 1 has weight -1"),
        ({"sample_weight": [1, 1, np.nan]}, "set 2 has weight nan"),
        ({"sample_weight": [np.inf, 1, 1]}, "set 0 has weight inf"),
        ({"sample_weight": ["1", "1", "1"]}, "real numbers"),
        ({"sample_weight": [0, 0, 0]}, "every weight is zero"),
        ({"sample_weight": [1, 0, 1]}, "2 classes"),
        ({"sample_weight": [0, 1, 1], "labels": [0, 1, None]}, "set 2 of those given"),
        ({"groups": [1, 2]}, "the groups have shape"),
        ({"groups": ["a", None, "b"]}, "set 1 has no group"),
    ],
)
def test_bad_weights_and_groups_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        spdjax.fit(**{"sets": np.ones((3, 2, 2)), "labels": [0, 1, 0]} | arguments)
