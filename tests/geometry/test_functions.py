from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.geometry import distance, geodesic, mean, tangentspace
from scipy.linalg import null_space, solve_sylvester, sqrtm

from spdjax import geometry, linalg

NAMES = {
    "airm": "riemann",
    "logeuclid": "logeuclid",
    "logcholesky": "logchol",
    "wasserstein": "wasserstein",
    "stein": "logdet",
}
RIEMANNIAN = [metric for metric in geometry.METRICS if metric != "stein"]
every_metric = pytest.mark.parametrize("metric", geometry.METRICS)
riemannian = pytest.mark.parametrize("metric", RIEMANNIAN)
traced_pairwise = jax.jit(geometry.pairwise, static_argnums=2)


def spd(rng, n, d=4, condition=30.0):
    q = np.linalg.qr(rng.normal(size=(n, d, d)))[0]
    return (q * condition ** rng.uniform(-0.5, 0.5, (n, 1, d))) @ q.mT


def close(ours, theirs, tolerance=1e-4):
    assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max(), rtol=0)


@every_metric
def test_distances_match_pyriemann(rng, metric):
    a, b = spd(rng, 5), spd(rng, 37)  # more than a tile, and not a multiple of it
    table = distance.pairwise_distance(a, b, NAMES[metric])
    close(geometry.pairwise(a, b, metric), table)
    close(traced_pairwise(a, b, metric), table)
    close(geometry.distance(a[:, None], b, metric, squared=True), table**2)


@pytest.mark.parametrize("metric", ["airm", "logeuclid"])
def test_pairwise_within_batched_stacks(rng, metric):
    x = spd(rng, 74).reshape(2, 37, 4, 4)
    tables = np.asarray(geometry.pairwise(x, metric=metric))
    close(tables, np.array([distance.pairwise_distance(s, metric=NAMES[metric]) for s in x]))
    assert not tables.diagonal(axis1=1, axis2=2).any()


@every_metric
def test_weighted_means_match_pyriemann(rng, metric):
    x, weights = spd(rng, 5), rng.uniform(size=5)
    settings = {"tol": 1e-10, "maxiter": 999} if metric == "stein" else {}
    expected = mean.gmean(x, metric=NAMES[metric], sample_weight=weights, **settings)
    close(geometry.mean(x, weights, metric), expected)


@pytest.mark.parametrize("metric", ["airm", "stein"])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_mean_of_distant_matrices_at_any_scale(rng, metric, scale):
    x = spd(rng, 2, condition=1e4)
    x = np.concatenate([x, np.linalg.inv(x), np.eye(4)[None]])
    close(geometry.mean(x * scale, np.array([1.0, 2, 1, 2, 0]), metric), scale * np.eye(4), 2e-3)


@riemannian
def test_maps_match_pyriemann(rng, metric):
    x, (base,) = spd(rng, 5), spd(rng, 1)
    name = NAMES[metric]
    velocity = getattr(tangentspace, f"log_map_{name}")(x, base, C12=True)
    close(geometry.log_map(x, base, metric), velocity)
    close(geometry.exp_map(velocity, base, metric), x)
    t = np.linspace(0, 1, 5)
    path = [geodesic.geodesic(base, end, at, name) for end, at in zip(x, t, strict=True)]
    close(geometry.geodesic(base, x, t, metric), np.array(path))
    lengths = np.linalg.norm(geometry.tangent_features(x, base, metric), axis=-1)
    close(lengths, distance.pairwise_distance(x, base[None], name)[:, 0])


def test_tangent_features_are_pyriemanns(rng):
    x, (base,) = spd(rng, 5), spd(rng, 1)
    close(geometry.tangent_features(x, base, "airm"), tangentspace.tangent_space(x, base))


@pytest.mark.parametrize("metric", ["airm", "logeuclid", "logcholesky"])
def test_transport_matches_pyriemann(rng, metric):
    v, (a, b) = spd(rng, 5) - np.eye(4), spd(rng, 2)
    close(geometry.transport(v, a, b, metric), tangentspace.transport(v, a, b, NAMES[metric]))


def test_wasserstein_transport_is_the_limit_of_projections(rng):
    v, (a, b) = spd(rng, 1)[0] - np.eye(4), spd(rng, 2)
    start = sqrtm(a)
    end = np.linalg.solve(start, sqrtm(start @ b @ start))
    lift = solve_sylvester(a, a, v) @ start
    for root in np.linspace(start, end, 2000):
        x, moved = root @ root.T, lift @ root.T + root @ lift.T
        lift = solve_sylvester(x, x, moved) @ root
    close(geometry.transport(v, a, b, "wasserstein"), moved, 1e-3)


def test_the_wasserstein_geodesic_has_constant_speed():
    a, b, t = np.array([[2.0, 1], [1, 2]]), np.diag([1.0, 4]), np.linspace(0, 1, 5)
    along = geometry.distance(a, geometry.geodesic(a, b, t, "wasserstein"), "wasserstein")
    close(along, t * distance.distance_wasserstein(a, b))


@every_metric
def test_the_distance_to_itself_is_zero_with_a_finite_gradient(rng, metric):
    x = jnp.concatenate([spd(rng, 4), np.eye(4)[None]])
    values, pull = jax.vjp(lambda a: geometry.distance(a, x, metric), x)
    assert_allclose(values, 0, atol=1e-3)
    assert np.isfinite(pull(jnp.ones(5))[0]).all()


@every_metric
def test_a_nan_matrix_spoils_only_its_own_distances(rng, metric):
    a, b = spd(rng, 5), spd(rng, 37)
    expected = np.array(geometry.pairwise(a, b, metric))
    a[1, 0, 0] = b[2, 0, 0] = expected[1] = expected[:, 2] = np.nan
    for pairwise in (geometry.pairwise, traced_pairwise):
        assert_allclose(pairwise(a, b, metric), expected, rtol=1e-4)


@every_metric
def test_an_indefinite_matrix_has_no_distance(rng, metric):
    a, b = spd(rng, 5), spd(rng, 37)
    a[1] = b[2] = np.diag([1.0, 1, -1, 1])
    for pairwise in (geometry.pairwise, traced_pairwise):
        table = np.asarray(pairwise(a, b, metric))
        assert np.isnan(table[1]).all()
        assert np.isnan(table[:, 2]).all()


@every_metric
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_singular_matrices_get_one_consistent_answer(rng, metric, dtype):
    """Average-referenced channels lose one dimension, and rounding leaves it on either side."""
    frames = rng.normal(size=(37, 50, 4)) @ spd(rng, 1)
    frames = dtype(frames - frames.mean(-1, keepdims=True))
    x, basis = frames.mT @ frames, null_space(np.ones((1, 4)))
    expected = np.full((5, 37), np.nan)
    if metric == "wasserstein":
        inside = basis.T @ x @ basis
        expected = distance.pairwise_distance(inside[:5], inside, "wasserstein", squared=True)
    with jax.enable_x64(dtype == np.float64):
        for table in (
            geometry.pairwise(x[:5], x, metric, squared=True),
            geometry.distance(x[:5, None], x, metric, squared=True),
        ):
            assert_allclose(table, expected, rtol=1e-3, atol=1e-3)


def test_no_map_or_mean_takes_a_singular_matrix(rng):
    frames = np.float32(rng.normal(size=(5, 3, 4)))
    x, (base,) = frames.mT @ frames, spd(rng, 1)
    assert np.isnan(geometry.tangent_features(x, base)).all()
    assert np.isnan(geometry.log_map(x, base)).all()
    assert np.isnan(geometry.mean(x, np.ones(5), "airm")).all()


@pytest.mark.parametrize("metric", ["airm", "stein"])
def test_small_units_do_not_make_a_matrix_singular(rng, metric):
    a, b, units = spd(rng, 5), spd(rng, 37), np.diag([1e-6, 1, 1, 1e3])
    scaled = geometry.pairwise(units @ a @ units, units @ b @ units, metric)
    close(scaled, geometry.pairwise(a, b, metric))


@every_metric
@pytest.mark.parametrize("bad", [np.nan, np.inf, 0, -1])
def test_a_mean_leaves_out_a_bad_matrix_of_weight_zero(rng, metric, bad):
    x, weights = spd(rng, 5), np.array([1.0, 2, 0, 1, 3])
    expected = geometry.mean(x, weights, metric)
    x[2] = np.diag([bad, 1, 1, 1])
    close(geometry.mean(x, weights, metric), expected)
    assert np.isnan(geometry.mean(x, weights + 1e-9, metric)).all()


CALLS = {
    "pairwise": lambda x, metric: geometry.pairwise(x, metric=metric),
    "mean": lambda x, metric: geometry.mean(x, x[:, 0, 0], metric),
    "geodesic": lambda x, metric: geometry.geodesic(x[0], x[1], x[2, 0, 1], metric),
    "log_map": lambda x, metric: geometry.log_map(x[1], x[0], metric),
    "exp_map": lambda x, metric: geometry.exp_map(x[1], x[0], metric),
    "transport": lambda x, metric: geometry.transport(x[2], x[0], x[1], metric),
}


@pytest.mark.parametrize(
    ("name", "metric"),
    [(name, metric) for name in CALLS for metric in RIEMANNIAN]
    + [("pairwise", "stein"), ("mean", "stein")],
)
def test_gradients_match_finite_differences_at_repeated_eigenvalues(rng, name, metric):
    x = np.array([np.eye(3), np.diag([4.0, 1, 1]), spd(rng, 1, 3)[0]])
    direction, probe = rng.normal(size=x.shape), rng.normal(size=(3, 3))
    with jax.enable_x64(True):
        f = jax.jit(jax.value_and_grad(lambda x: jnp.sum(CALLS[name](x, metric) * probe)))
        slope = (f(x + 1e-5 * direction)[0] - f(x - 1e-5 * direction)[0]) / 2e-5
        gradient = np.asarray(f(x)[1])
    assert_allclose(np.vdot(gradient, direction), slope, rtol=1e-5)


def test_factored_matrices_are_accepted(rng):
    x = linalg.factored_covariance(rng.normal(size=(5, 3, 4)))
    close(geometry.pairwise(x), distance.pairwise_distance(np.float64(linalg.dense(x))), 1e-3)


@pytest.mark.parametrize("metric", ["airm", "stein", "wasserstein"])
def test_pairwise_works_in_tiles_of_a_fixed_size(metric):
    """Without the kernels, which would hide the tiles. One row of tiles would take 130 MB."""
    x = jax.ShapeDtypeStruct((1000, 32, 32), np.float32)
    with linalg.portable(), jax.default_device(jax.devices("cpu")[0]):
        program = geometry.pairwise.lower(x, x, metric).compile()
    assert program.memory_analysis().temp_size_in_bytes < 100e6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(geometry.distance, np.eye(2), np.eye(2), "riemann"), "one of airm, logeuclid"),
        (partial(geometry.distance, np.eye(2), np.eye(3)), "differ in width"),
        (partial(geometry.distance, np.ones((2, 3)), np.eye(3)), "square"),
        (partial(geometry.pairwise, np.eye(2)), "one or more matrices"),
        (partial(geometry.mean, np.ones((0, 2, 2))), "one or more matrices"),
        (partial(geometry.mean, np.ones((3, 2, 2)), np.ones(2)), "do not fit 3 matrices"),
        (partial(geometry.log_map, np.eye(2), np.eye(2), "stein"), "distances and means only"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("count", [7, 9])
def test_a_mean_survives_steps_that_are_only_rounding(rng, count):
    frames = rng.normal(size=(60, count, 9, 7))
    x = np.float32(frames.mT @ frames / 4 + np.eye(7))
    x[:20] = x[:20, :1]
    means = np.array([geometry.mean(stack) for stack in x])
    assert np.isfinite(means).all()
    assert_allclose(means[:20], x[:20, 0], atol=1e-4)
