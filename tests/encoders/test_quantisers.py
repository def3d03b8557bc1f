"""The quantisers against brute force, scikit-learn and Faiss."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn.cluster import KMeans

from spdjax import encoders
from spdjax.encoders import dpq, kmeans

KEY = jax.random.key(0)
ROWS, COLUMNS = 4500, 9  # several tiles, and two unequal blocks


@pytest.fixture(scope="module")
def x():
    """Columns whose scales fall steeply, so that the first block needs most of the bits."""
    rng = np.random.default_rng(0)
    return np.float32(rng.normal(size=(ROWS, COLUMNS)) * 0.6 ** np.arange(COLUMNS) + 3)


@pytest.fixture(scope="module")
def fitted(x):
    return {
        "PQ": encoders.PQ.fit(KEY, x, 16),
        "OPQ": encoders.OPQ.fit(KEY, x, 16),
        "narrow OPQ": encoders.OPQ.fit(KEY, x, 16, width=2),
        "DPQ": encoders.DPQ.fit(KEY, x, 16),
    }


def error(encoder, x):
    return np.square(encoder.decode(encoder.encode(x)) - x).sum(1).mean()


@pytest.mark.parametrize(("width", "rtol"), [(1, 1e-7), (2, 1e-7), (40, 1e-7), (257, 1e-6)])
@pytest.mark.parametrize("scale", [1e-10, 1e10])
def test_cells_are_the_nearest_centroids(rng, width, rtol, scale):
    x, centroids = rng.normal(size=(300, 3, width)), rng.normal(size=(3, 256, width))
    cells = np.asarray(jax.jit(kmeans.assign)(x * scale, centroids * scale))
    for block in range(3):
        squared = cdist(x[:, block], centroids[block], "sqeuclidean")
        found = squared[range(300), cells[:, block]]
        np.testing.assert_allclose(found, squared.min(1), rtol=rtol, atol=1e-5)


def test_the_accelerators_branches_agree_with_the_cpus(rng, monkeypatch):
    x, centroids = jax.device_put((rng.normal(size=(300, 1, 5)), rng.normal(size=(1, 20, 5))))

    def cells_and_sums():
        cells = kmeans.assign(x, centroids)[:, 0]
        return cells, kmeans.cell_sums(x[:, 0], cells, 20), kmeans.cell_sums(x[:, 0, 0], cells, 20)

    expected = jax.jit(cells_and_sums)()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *xs, cpu, default: default(*xs))
    for found, wanted in zip(jax.jit(lambda: cells_and_sums())(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_kmeans_is_as_good_as_lloyds_run_to_the_end(x, fitted):
    oracle = sum(
        KMeans(256, init="random", n_init=1, random_state=0).fit(part).inertia_
        for part in (x[:, :5], x[:, 5:])
    )
    assert error(fitted["PQ"], x) < 1.02 * oracle / ROWS


def test_rare_rows_get_centroids_when_most_rows_repeat(x):
    mostly_one = np.where(np.arange(ROWS)[:, None] % 50, x[0], x)  # 90 distinct rows
    assert error(encoders.PQ.fit(KEY, mostly_one, 16), mostly_one) < 1e-3 * mostly_one.var(0).sum()


@pytest.mark.parametrize("columns", [4, 7, 9, 12])
def test_blocks_share_the_columns_evenly(columns):
    x = jnp.arange(1.0, columns + 1)[None]
    blocks = kmeans.split(x, 4)
    assert np.ptp(np.count_nonzero(blocks, axis=2)) <= 1
    np.testing.assert_array_equal(kmeans.join(blocks, columns), x)


@pytest.mark.parametrize("name", ["PQ", "OPQ", "narrow OPQ"])
def test_distances_are_those_to_decoded_vectors(x, fitted, name):
    encoder, queries = fitted[name], x[-200:]
    packed = encoder.encode(x[:200])
    decoded, own = encoder.decode(packed), encoder.decode(encoder.encode(queries))
    for symmetric, points in ((False, queries), (True, own)):
        found = encoder.replace(symmetric=symmetric).query(queries).to(packed)
        np.testing.assert_allclose(found, cdist(points, decoded, "sqeuclidean"), atol=1e-4)


def test_faiss_gives_the_same_codes_from_the_same_centroids(x, fitted):
    faiss = pytest.importorskip("faiss")
    encoder, peer = fitted["PQ"], faiss.ProductQuantizer(10, 2, 8)
    faiss.copy_array_to_vector(np.ravel(encoder.centroids), peer.centroids)
    padded = np.float32(np.pad(x - encoder.mean, ((0, 0), (0, 1))))
    assert (peer.compute_codes(padded) != encoder.encode(x)).mean() < 1e-3


def test_opq_spreads_variance_over_the_blocks(x, fitted):
    encoder, report = encoders.OPQ.fit.with_diagnostics(KEY, x, 16, width=2)
    assert report.loss[-1] == pytest.approx(error(encoder, x), rel=0.02)
    rotation = np.asarray(fitted["OPQ"].rotation)
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(COLUMNS), atol=1e-5)
    assert error(fitted["OPQ"], x) < 0.5 * error(fitted["PQ"], x)


def test_opq_turns_toward_blocks_that_no_principal_direction_shows(rng):
    x = np.hstack([rng.normal(size=(60, w))[rng.integers(60, size=ROWS)] for w in (5, 4)])
    noise = 0.2 * ortho_group.rvs(COLUMNS, random_state=0)
    x = x @ np.linalg.qr(np.eye(COLUMNS) + noise)[0]
    assert error(encoders.OPQ.fit(KEY, x, 16), x) < 0.5 * error(encoders.PQ.fit(KEY, x, 16), x)


def test_dpq_with_one_centroid_and_radii_1_1_3_3():
    cuts, radii = jax.jit(dpq.two_bins)(jnp.zeros(4, jnp.int32), jnp.array([3.0, 1, 1, 3]))
    encoder = encoders.DPQ(
        np.zeros(1), jnp.zeros((1, 128, 1)), None, False, cuts[None], radii[None]
    )
    packed = encoder.encode([[1], [-3]])
    np.testing.assert_array_equal(packed, [[0], [128]])
    np.testing.assert_allclose(encoder.query([[5]]).to(packed), [[26, 34]])
    np.testing.assert_allclose(encoder.replace(symmetric=True).query([[1]]).to(packed), [[2, 10]])


def test_dpq_cuts_where_the_variance_within_bins_is_least(rng):
    cells, radii = rng.integers(128, size=3000), np.float32(rng.lognormal(size=3000))
    cuts, means = map(np.asarray, jax.jit(dpq.two_bins)(cells, radii))
    for cell in range(128):
        r = np.sort(radii[cells == cell])
        allowed = [k for k in range(len(r)) if len(r) / 4 <= k <= 3 * len(r) / 4]
        k = min(allowed, key=lambda k: k * r[:k].var() + (len(r) - k) * r[k:].var())
        assert r[k - 1] <= cuts[cell] < r[k]
        np.testing.assert_allclose(
            means[[cell, cell + 128]], [r[:k].mean(), r[k:].mean()], rtol=1e-5
        )


def test_dpq_removes_the_bias_of_distances_to_centroids(x, fitted):
    rotated = encoders.DPQ.fit(KEY, x, 16, rotate=True)
    assert error(rotated, x) < 0.6 * error(fitted["DPQ"], x)
    for encoder in (fitted["DPQ"], rotated):
        packed, queries = encoder.encode(x), x[:20]
        true = cdist(queries, x, "sqeuclidean").mean()
        bias = true - cdist(queries, encoder.decode(packed), "sqeuclidean").mean()
        assert abs(true - encoder.query(queries).to(packed).mean()) < 0.3 * bias
