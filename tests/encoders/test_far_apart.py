"""Rows keep their digits when other rows lie very far from them."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import spdjax
from spdjax import baselines, codes, encoders, geometry, linalg
from spdjax.encoders import kmeans
from spdjax.linalg.squares import accurate_squared_distances

KEY = jax.random.key(0)
ROWS, ORDINARY = 2000, slice(200)
QUANTISERS = {
    "PQ": (encoders.PQ, {}),
    "OPQ": (encoders.OPQ, {"rounds": 6}),
    "narrow OPQ": (encoders.OPQ, {"width": 1, "rounds": 6}),
    "DPQ": (encoders.DPQ, {}),
    "rotated DPQ": (encoders.DPQ, {"rotate": True, "rounds": 6}),
}
# How many of the last rows are moved, and how far.
MOVES = [(ROWS // 2, 1e4), (ROWS // 2, 1e6), (3, 1e10)]


def moved(count, distance, columns=16):
    x = np.random.default_rng(0).normal(size=(ROWS, columns))
    x[ROWS - count :] += distance
    return np.float32(x)


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("name", QUANTISERS)
def test_ordinary_rows_find_themselves(name, move):
    (method, options), x = QUANTISERS[name], moved(*move)
    index = spdjax.Index(method.fit(KEY, x, **options))
    index.add(x)
    distances, ids = index.search(x[ORDINARY], k=1)
    assert (ids[:, 0] == np.arange(ROWS)[ORDINARY]).mean() > 0.98
    if method is not encoders.DPQ:
        errors = np.square(index.encoder.decode(index.codes[ORDINARY]) - x[ORDINARY]).sum(1)
        np.testing.assert_allclose(distances[:, 0], errors, rtol=0.1, atol=0.05)


@pytest.mark.parametrize("kernel", [True, False])
def test_the_nearest_centroid_is_found_far_from_the_origin(kernel):
    x = moved(ROWS // 2, 1e5, columns=3)
    centroids = x[::50]
    with linalg.portable() if not kernel else jax.default_device(None):
        cells = jax.jit(lambda x, c: kmeans.assign(x[:, None], c[None]))(x, centroids)[:, 0]
    squares = cdist(x, centroids, "sqeuclidean")
    assert (squares[np.arange(ROWS), cells] <= 1.1 * squares.min(1)).all()


@pytest.mark.parametrize("on_device", [False, True])
def test_small_spheres_far_from_the_mean_keep_their_edges(on_device):
    x = moved(ROWS // 2, 1e4)
    pivots = x[-8:]
    radii = np.float32(np.median(cdist(pivots, x[ROWS // 2 :]), 1))
    spheres = encoders.SphericalHashing(np.zeros(16, np.float32), pivots, radii, False)
    bits = codes.unpack(spheres.encode(jax.numpy.asarray(x) if on_device else x))
    assert (bits != (cdist(x, pivots) <= radii)).mean() < 1e-3


def test_the_kernel_width_follows_near_neighbours_however_far_the_others_are():
    near, far = (encoders.SKLSH.fit(KEY, moved(ROWS // 2, gap)) for gap in (30, 1e4))
    np.testing.assert_allclose(far.weights, near.weights, rtol=0.01)


@pytest.mark.parametrize("move", [(0, 0), *MOVES])
def test_tables_of_distances_equal_scipys(move):
    x = moved(*move, columns=6)[::-10].copy()
    x[-2:] = x[-3] + np.float32([[1e-4], [0]])
    expected = cdist(x, x, "sqeuclidean")
    np.testing.assert_allclose(baselines.squared_distances(x), expected, rtol=2e-3)


def test_near_matrices_keep_their_distances_beside_far_ones():
    diagonals = np.exp(moved(ROWS // 2, 1e4, columns=6)[::50] / 1000)
    table = geometry.pairwise(diagonals[:, None] * np.eye(6, dtype=np.float32), metric="logeuclid")
    logs = np.log(np.float64(diagonals))
    np.testing.assert_allclose(table, cdist(logs, logs), rtol=0.01)


def test_the_derivative_is_that_of_the_differences(rng):
    a, b, weights = (np.float32(rng.normal(size=shape)) for shape in [(5, 3), (4, 3), (5, 4)])
    a[:2] = b[0]

    def gradient(table):
        return jax.grad(lambda rows: (weights * table(*rows)).sum())((a, b))

    expected = gradient(lambda a, b: ((a[:, None] - b) ** 2).sum(2))
    for ours, theirs in zip(gradient(accurate_squared_distances), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
