import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.geometry.distance import distance
from pyriemann.geometry.mean import mean_logeuclid, mean_riemann

from spdjax import nn

KEY = jax.random.key(0)
DOMAIN = np.array([0, 2, 2, 0, 0, 2, 3, 2])  # domain 1 is absent, and domain 3 has one matrix
each_mean = pytest.mark.parametrize(
    "settings", [{}, {"metric": "logeuclid"}, {"mean_steps": 1}], ids=["exact", "flat", "rough"]
)


@pytest.fixture
def x(with_spectrum, rng):
    return np.float32(with_spectrum(rng.uniform(0.2, 3, (6, 4))))


@pytest.fixture
def channels(with_spectrum, rng):
    return np.float32(with_spectrum(rng.uniform(0.2, 3, (8, 2, 3))))


def train(layer, variables, x, domain=None):
    y, stats = layer.apply(variables, x, False, domain=domain, mutable="batch_stats")
    return y, stats["batch_stats"]


def started(layer, x, domain=None):
    return jax.device_get(jax.jit(layer.init)(KEY, x, domain=domain))


def assert_trees_close(ours, expected, atol):
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=atol, equal_nan=False), ours, expected)


@pytest.mark.parametrize("variance", [False, True])
@pytest.mark.parametrize(
    ("metric", "name", "mean"),
    [("airm", "riemann", mean_riemann), ("logeuclid", "logeuclid", mean_logeuclid)],
)
def test_batch_norm(metric, name, mean, variance, x):
    layer = nn.SPDBatchNorm(metric, variance, momentum=0.0)
    variables = jax.jit(layer.init)(KEY, x)
    assert_allclose(variables["batch_stats"]["mean"], np.eye(4))
    target = np.float64(x[0])
    variables["params"]["bias"] = np.float32(scipy.linalg.logm(target))
    y, stats = jax.jit(lambda: layer.apply(variables, x, False, mutable="batch_stats"))()
    x64, y = np.float64(x), np.float64(y)

    assert_allclose(stats["batch_stats"]["mean"], mean(x64), atol=1e-3)
    assert_allclose(mean(y), target, atol=1e-3)
    before = np.array([distance(a, mean(x64), name) for a in x64])
    expected = before / np.sqrt(np.mean(before**2)) if variance else before
    assert_allclose([distance(a, target, name) for a in y], expected, atol=1e-3)
    alone = jax.jit(lambda: layer.apply(variables | stats, x[2], use_running_average=True))()
    assert_allclose(alone, y[2], atol=1e-3)


@each_mean
def test_each_channel_and_domain_is_normalised_as_if_it_were_alone(settings, channels):
    plain = nn.SPDBatchNorm(variance=True, momentum=0.5, **settings)
    layer = plain.clone(by_channel=True, domains=4)
    variables = started(layer, channels, DOMAIN)
    variables["params"] = {"bias": channels[0] / 4, "log_scale": np.float32([0.1, -0.3])}
    y, stats = jax.jit(train, static_argnums=0)(layer, variables, channels, DOMAIN)
    later = jax.jit(layer.apply, static_argnums=2)(
        variables | {"batch_stats": stats}, channels, True, domain=DOMAIN
    )
    for domain, channel in [(0, 1), (2, 0)]:
        own = started(plain, channels[:, 0])
        own["params"] = {name: value[channel] for name, value in variables["params"].items()}
        rows = np.flatnonzero(domain == DOMAIN)
        expected = jax.jit(train, static_argnums=0)(plain, own, channels[rows, channel])
        ours = y[rows, channel], {name: value[domain, channel] for name, value in stats.items()}
        assert_trees_close(ours, expected, 1e-4)
        evaluated = plain.apply(own | {"batch_stats": expected[1]}, channels[:, channel], True)
        assert_allclose(later[rows, channel], evaluated[rows], atol=1e-4)
    for name, start in variables["batch_stats"].items():
        assert_array_equal(stats[name][1::2], start[1::2])
    assert_allclose(y[6], later[6], atol=1e-4)


def test_karcher_steps_are_pyriemanns_and_a_frozen_bias_keeps_the_identity(x):
    layer = nn.SPDBatchNorm(momentum=0.0, mean_steps=1, use_bias=False)
    variables = started(layer, x)
    assert "params" not in variables
    with pytest.warns(UserWarning, match="Convergence"):
        expected = mean_riemann(np.float64(x), maxiter=1)
    y, stats = train(layer, variables, x)
    assert_allclose(stats["mean"], expected, atol=1e-4)
    whiten = scipy.linalg.fractional_matrix_power(expected, -0.5)
    assert_allclose(y, whiten @ x @ whiten, atol=1e-4)


@pytest.mark.parametrize("detach", [False, True])
def test_only_an_attached_mean_passes_gradients_to_other_matrices(detach, x):
    layer = nn.SPDBatchNorm(mean_steps=1, detach_mean=detach)
    variables = started(layer, x)
    gradient = jax.jit(jax.grad(lambda x: train(layer, variables, x)[0][0].sum()))(x)
    assert gradient[0].any()
    assert gradient[1:].any() != detach


@each_mean
def test_a_batch_over_devices_gives_one_devices_results(settings, channels):
    layer = nn.SPDBatchNorm(variance=True, by_channel=True, domains=4, **settings)
    variables = started(layer, channels, DOMAIN)
    whole, split = PartitionSpec(), PartitionSpec("batch")
    target = np.float32(channels[::-1])

    def results(f, x=channels, domain=DOMAIN):
        def loss(variables, x):
            y, stats = f(variables, x, domain)
            return (y * target).sum(), (y, stats)

        return jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables, x)

    expected = results(lambda *a: train(layer, *a))
    spread = jax.shard_map(
        lambda *a: train(layer.clone(axis_name="batch"), *a),
        mesh=Mesh(np.array(jax.devices("cpu")[:2]), ("batch",)),
        in_specs=(whole, split, split),
        out_specs=(split, whole),
    )
    assert_trees_close(results(spread), expected, 1e-3)
    mesh = jax.make_mesh((2,), ("batch",), devices=jax.devices("cpu")[:2])
    sharded = jax.device_put((channels, DOMAIN), NamedSharding(mesh, split))
    with jax.set_mesh(mesh):
        assert_trees_close(results(lambda *a: train(layer, *a), *sharded), expected, 1e-3)


def test_the_mode_must_be_given(x):
    layer = nn.SPDBatchNorm()
    with pytest.raises(ValueError, match="use_running_average"):
        layer.apply(started(layer, x), x, mutable="batch_stats")


def test_nnx_never_trains_on_test_data(x):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    layer = nnx.bridge.ToNNX(nn.SPDBatchNorm("logeuclid"), nnx.Rngs(0)).lazy_init(x)
    layer(x, use_running_average=False, mutable=["batch_stats"])
    mean = np.array(layer.mean[...])
    layer.eval()
    with pytest.raises(ValueError, match="use_running_average"):
        layer(x, mutable=["batch_stats"])
    expected = layer(x, use_running_average=True, mutable=["batch_stats"])[:1]
    one = layer(x[:1], use_running_average=False, mutable=["batch_stats"])
    assert_allclose(one, expected, atol=1e-5)
    assert_array_equal(layer.mean[...], mean)
    assert np.abs(mean - np.eye(4)).max() > 0.01


def test_bfloat16_variables_keep_their_type(x):
    layer = nn.SPDBatchNorm(variance=True, mean_steps=1)
    variables = started(layer, x)
    y, stats = train(layer, jax.tree.map(lambda a: a.astype(jnp.bfloat16), variables), x)
    assert_allclose(y, train(layer, variables, x)[0], atol=1e-5)
    assert stats["mean"].dtype == stats["variance"].dtype == jnp.bfloat16


def test_an_unknown_domain_is_refused_or_gives_nan(x):
    layer = nn.SPDBatchNorm(domains=2, use_running_average=True)
    variables, domain = started(layer, x, 0), np.array([0, 1, 2, 1, -1, 0])
    with pytest.raises(ValueError, match="from 0 to 1, not -1"):
        layer.apply(variables, x, domain=domain)
    with pytest.raises(ValueError, match="go together"):
        layer.apply(variables, x)
    y = jax.jit(layer.apply)(variables, x, domain=domain)
    assert_array_equal(np.isnan(y).any((1, 2)), [0, 0, 1, 0, 1, 0])
