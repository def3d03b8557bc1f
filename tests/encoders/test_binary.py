"""Each binary method against a property or an oracle."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn.decomposition import PCA, FastICA
from sklearn.svm import SVC

from spdjax import codes, distances, encoders
from spdjax.encoders import algebra, rmmh, sdh

KEY = jax.random.key(0)


@pytest.fixture
def x(rng):
    return np.float32(rng.normal(size=(1000, 16)) * np.linspace(3, 1, 16) + 5)


def bits_of(encoder, x):
    return codes.unpack(encoder.encode(x), encoder.bits)


def alignment(a, b):
    """For each column of `a`, its largest absolute cosine with a column of `b`."""
    return abs(1 - cdist(np.asarray(a).T, np.asarray(b).T, "cosine")).max(1)


def test_lsh_bits_differ_with_chance_angle_over_pi():
    angles = np.array([0, 0.3, 1, 2, np.pi])
    x = np.stack([np.cos(angles), np.sin(angles)], 1)
    bits = bits_of(encoders.LSH.fit(KEY, np.vstack([x, -x]) + 9, 8191), x + 9)
    np.testing.assert_allclose((bits != bits[0]).mean(1), angles / np.pi, atol=0.02)


def test_sklsh_bits_differ_as_the_kernel_says():
    gaps, gamma, m = np.array([0, 0.1, 0.3, 0.6, 3]), 4, np.arange(1, 1000)[:, None]
    expected = 8 / np.pi**2 * ((1 - np.exp(-gamma * (m * gaps) ** 2 / 2)) / (4 * m**2 - 1)).sum(0)
    x = gaps[:, None] * [0.6, 0.8]
    bits = bits_of(encoders.SKLSH.fit(KEY, x, 8191, gamma=gamma), x)
    np.testing.assert_allclose((bits != bits[0]).mean(1), expected, atol=0.02)


@pytest.mark.parametrize("rows", [1000, 20_000])
def test_sklsh_scales_by_the_50th_neighbour(rng, rows):
    x = rng.normal(size=(rows, 16))
    reach = np.sort(cdist(x[:200], x))[:, 50].mean()
    assert encoders.SKLSH.fit(KEY, x, 1024).weights.std() == pytest.approx(1 / reach, rel=0.04)


def test_spectral_hashing_takes_the_slowest_waves_of_a_box():
    u, v = (a.ravel() for a in np.meshgrid(np.linspace(0, 1, 48), np.linspace(0, 1, 12)))
    x = np.stack([3.5 * u, v], 1) @ ortho_group.rvs(2, random_state=0)
    waves = np.cos(np.pi * np.stack([u, 2 * u, 3 * u, v, 4 * u], 1)) >= 0
    agreement = (bits_of(encoders.SpectralHashing.fit(KEY, x, 5), x) == waves).mean(0)
    assert set(agreement) <= {0, 1}  # a direction's sign is arbitrary


def test_the_waves_give_the_bits_of_their_cosines(rng):
    x = np.float32(rng.normal(size=(500, 6)))
    sklsh, spectral = encoders.SKLSH.fit(KEY, x, gamma=50), encoders.SpectralHashing.fit(KEY, x)
    for encoder, thresholds in [(sklsh, np.asarray(sklsh.thresholds)), (spectral, 0)]:
        angles = (x - encoder.mean) @ np.asarray(encoder.weights) + np.asarray(encoder.phases)
        response = np.cos(angles) + thresholds
        clear = abs(response) > 1e-4
        np.testing.assert_array_equal(bits_of(encoder, x)[clear], response[clear] >= 0)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_principal_components_match_scikit_learn(rng, shape):
    x = rng.normal(size=shape) * 0.8 ** np.arange(shape[1])
    directions, _ = algebra.principal_components(np.float32(x - x.mean(0)), 5)
    np.testing.assert_allclose(abs(PCA(5).fit(x).components_ @ directions), np.eye(5), atol=1e-3)


def test_itq_lowers_its_loss_within_the_principal_subspace(x):
    encoder, report = encoders.ITQ.fit.with_diagnostics(KEY, x, 4)
    overlap = PCA(4).fit(x).components_ @ np.asarray(encoder.weights)
    np.testing.assert_allclose(overlap.T @ overlap, np.eye(4), atol=1e-4)
    assert np.diff(report.loss).max() < 1e-6
    v = (x - encoder.mean) @ np.asarray(encoder.weights)
    assert report.loss[-1] == pytest.approx(np.mean((np.sign(v) - v / v.std()) ** 2), abs=1e-3)
    assert not encoders.ITQ.fit.with_diagnostics(KEY, x, 4, rounds=2)[1].converged


def test_itq_finds_a_hidden_cube(rng):
    axes = ortho_group.rvs(16, random_state=0)[:4]
    x = rng.choice([-1, 1], (1000, 4)) @ axes + rng.normal(size=(1000, 16)) / 20
    fits = [encoders.ITQ.fit.with_diagnostics(key, x, 4) for key in jax.random.split(KEY, 4)]
    encoder, report = min(fits, key=lambda fit: fit[1].loss[-1])  # there are local minima
    assert alignment(axes.T, encoder.weights).min() > 0.99
    assert report.converged


def test_ica_without_the_graph_is_fastica(rng):
    sources = np.hstack([rng.laplace(size=(1000, 2)), rng.uniform(-2, 2, (1000, 2))])
    x = sources @ rng.normal(size=(4, 16)) + rng.normal(size=(1000, 16)) / 100
    encoder = encoders.ICAHashing.fit(KEY, x, 4, gamma=0)
    found = (x - encoder.mean) @ np.asarray(encoder.weights)
    np.testing.assert_allclose(found.T @ found / 1000, np.eye(4), atol=1e-3)
    assert alignment(FastICA(4, random_state=0).fit_transform(x), found).min() > 0.999


def test_the_graph_keeps_neighbours_bits_alike(rng):
    x = np.hstack([3 * rng.normal(size=(1000, 4)), rng.laplace(size=(1000, 12)) / 3])
    nearest = cdist(x, x).argsort(1)[:, 1]
    loose, tight = (bits_of(encoders.ICAHashing.fit(KEY, x, 4, gamma=g), x) for g in (1e-3, 30))
    assert (tight != tight[nearest]).mean() < 0.6 * (loose != loose[nearest]).mean()


@pytest.mark.parametrize("columns", [3, 64])  # overlapping halves, and separable ones
def test_the_margin_solver_matches_libsvm(rng, columns):
    x, labels = rng.normal(size=(16, columns)) / columns**0.5, np.resize([1, -1], 16)
    coefficients, offset, solved = jax.jit(rmmh._widest_margin)(x @ x.T)
    oracle = SVC(C=rmmh.PENALTY, kernel="linear", tol=1e-6).fit(x, labels)
    found = x @ x.T @ np.asarray(coefficients) + offset
    np.testing.assert_allclose(found, oracle.decision_function(x), atol=0.02)
    assert solved


def test_rmmh_bisects_two_points(x):
    encoder = encoders.RMMH.fit(KEY, x[:2], 8, points=2)
    bits = bits_of(encoder, x)
    assert ((bits == bits[0]) == (cdist(x, x[:2]).argmin(1) == 0)[:, None]).all()


def test_rmmh_halves_its_points_differently_for_each_bit(x):
    bits = bits_of(encoders.RMMH.fit(KEY, x[:12], 8, points=12), x[:12])
    assert (bits.sum(0) == 6).all()
    assert np.unique(bits, axis=1).shape[1] == 8


def test_spheres_are_balanced_and_independent(x):
    encoder, report = encoders.SphericalHashing.fit.with_diagnostics(KEY, x, 12)
    inside = cdist(x - encoder.mean, encoder.pivots) <= np.asarray(encoder.radii)
    assert (bits_of(encoder, x) != inside).mean() < 1e-3
    np.testing.assert_allclose(report.balance, 0.5, atol=0.002)
    overlaps = (np.int32(inside).T @ inside)[np.triu_indices(12, 1)] / 250
    assert report.loss[-1] == pytest.approx(abs(overlaps - 1).mean(), abs=0.002)
    assert report.converged and report.loss[-1] <= 0.1 < report.loss[-2] and overlaps.std() <= 0.15
    assert not encoders.SphericalHashing.fit.with_diagnostics(KEY, x, 12, rounds=1)[1].converged
    assert type(encoder.query(x)) is distances.SphericalHamming
    assert type(encoder.replace(plain_hamming=True).query(x)) is distances.Hamming


def test_sdh_learns_rings_that_no_hyperplane_parts(rng):
    ring, angle = rng.integers(3, size=900), rng.uniform(0, 2 * np.pi, 900)
    x = (ring + rng.uniform(0.8, 1.2, 900))[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)
    names = np.array(["inner", "middle", "outer"])[ring]
    encoder = encoders.SDH.fit(KEY, x[:600], names[:600], 12)
    nearest = np.argmin(encoder.query(x[600:]).to(encoder.encode(x[:600])), axis=1)
    assert (ring[nearest] == ring[600:]).mean() > 0.98
    from_matrix = encoders.SDH.fit(KEY, x[:600], np.eye(3)[ring[:600]], 12)
    np.testing.assert_array_equal(from_matrix.encode(x), encoder.encode(x))

    # The regression is that of float64, though its Gram matrix has a condition of about 1e7.
    squared = cdist(x[:600] - encoder.mean, encoder.anchors, "sqeuclidean")
    features = np.hstack([np.exp(-squared / float(encoder.width)), np.ones((600, 1))])
    signs = 2.0 * bits_of(encoder, x[:600]) - 1
    weights = np.linalg.solve(features.T @ features + 0.01 * np.eye(601), features.T @ signs)
    assert np.median(abs(features @ (weights - np.asarray(encoder.weights)))) < 0.02


def test_sdh_lowers_its_loss_on_multiple_labels(x):
    labels = x[:600, :3] > 5
    encoder, report = encoders.SDH.fit.with_diagnostics(KEY, x[:600], labels, 12)
    assert np.diff(report.loss).max() < 1e-6
    signs = 2.0 * bits_of(encoder, x[:600]) - 1
    assert ((signs @ np.linalg.lstsq(signs, labels)[0] > 0.5) == labels).mean() > 0.95


def test_sdh_descends_until_no_single_flip_helps(rng):
    w, q = rng.normal(size=(6, 3)), rng.normal(size=(6, 40))
    b = np.asarray(sdh._descend(*jax.device_put((np.sign(q[::-1]), q, w @ w.T))))

    def cost(b):
        return np.square(w.T @ b).sum(0) - 2 * (q * b).sum(0)

    for flip in 1 - 2 * np.eye(6):
        assert (cost(b) <= cost(flip[:, None] * b) + 1e-4).all()
