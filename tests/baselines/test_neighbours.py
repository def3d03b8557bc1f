import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.geometry.distance import pairwise_distance
from scipy.spatial.distance import cdist

from spdjax import data
from spdjax.baselines import low_rank, neighbours


@pytest.mark.parametrize(("metric", "name"), [("airm", "riemann"), ("stein", "logdet")])
@pytest.mark.parametrize(("form", "rank"), [("frames", 4), ("matrices", 4), ("full rank", 11)])
def test_pair_distances_and_their_bounds(sets, metric, name, form, rank):
    train = sets.take([0, *range(15)])  # with one set twice
    x = data.covariances(train).astype(np.float64)
    if form == "full rank":
        x += np.diag(np.linspace(0, 1, 12))
    decomposed = low_rank.decompose(train if form == "frames" else data.Matrices(x))
    assert decomposed.vectors.shape == (16, rank, 12)
    expected = pairwise_distance(x, metric=name, squared=True)
    measured = neighbours.measurer(decomposed, metric)(*np.indices((16, 16)).reshape(2, -1))
    assert_allclose(measured, expected.ravel(), rtol=3e-3, atol=2e-4 * expected.max())
    bounds = neighbours.lower_bounds(decomposed, metric)
    assert np.all(bounds <= expected + 1e-3)
    assert bounds.sum() > 0.01 * expected.sum()


def test_pruning_is_exact_and_skips_most_pairs(rng):
    points, labels = rng.normal(size=(300, 4)), np.r_[0, 1, 1, rng.integers(2, 5, 297)]
    table, same = cdist(points, points), labels[:, None] == labels
    groups = [(same & ~np.eye(300, dtype=bool), 3), (~same, 1)]
    measured = []

    def measure(i, j):
        measured.extend(zip(i, j, strict=True))
        return table[i, j]

    found = neighbours.nearest(measure, cdist(points[:, :3], points[:, :3]), groups)
    for (allowed, k), columns in zip(groups, found, strict=True):
        expected = np.where(allowed, table, np.inf).argsort(1)[:, :k]
        expected[np.arange(k) >= allowed.sum(1, keepdims=True)] = -1
        assert_array_equal(columns, expected)
    assert len(set(measured)) == len(measured) < 300**2 / 2 / 4
