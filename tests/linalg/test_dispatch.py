"""On enough matrices for the kernels, each result equals that of JAX's own operations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

from spdjax import geometry, linalg
from spdjax._kernels import available
from spdjax.linalg.factorisations import last_pivot

pytestmark = pytest.mark.skipif(not available(), reason="needs a CPU, and the kernels on")

WEIGHTS = [np.eye(7, 5, dtype="f")[::-1], np.eye(5, 3, dtype="f")]
FUNCTIONS = {
    "logm": linalg.logm,
    "forward mode": lambda x: linalg.expm(x, forward_mode=True),
    "second order": jax.grad(lambda x: jnp.sin(linalg.sqrtm(x)).sum()),
    "vmap": jax.vmap(lambda x: linalg.rectify(x, 2.0)),
    "stack": lambda x: linalg.rectified_stack(x, WEIGHTS, 2.0),
    "mean": geometry.mean,
    "wasserstein": lambda x: geometry.exp_map(
        geometry.log_map(x, x[0], "wasserstein") / 2, x[0], "wasserstein"
    ),
    "distance": lambda x: geometry.distance(x, x[0] + 1),
    "pairwise": lambda x: geometry.pairwise(x, metric="stein", squared=True),
    "pairwise in batches": lambda x: geometry.pairwise(x.reshape(2, 10, 7, 7), x[:9] + 1),
}


@pytest.fixture
def x(rng):
    frames = rng.normal(size=(20, 9, 7))
    return np.float32(frames.mT @ frames / 4 + np.eye(7))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients(x, name):
    def value_and_gradient(x):
        y, pull = jax.vjp(FUNCTIONS[name], x)
        return FUNCTIONS[name](x), pull(jnp.cos(np.arange(y.size)).reshape(y.shape))[0]

    both = jax.jit(value_and_gradient)
    assert "spdjax_" in both.lower(x).as_text()
    with linalg.portable():
        assert "spdjax_" not in both.lower(x).as_text()
        expected = both(x)
    for found, plain in zip(both(x), expected, strict=True):
        assert_allclose(found, plain, atol=2e-4 * abs(plain).max())


def test_sharded_matrices(x):
    mesh = jax.make_mesh((2,), ("batch",), axis_types=(AxisType.Auto,))
    split = PartitionSpec("batch")
    gradient = jax.grad(lambda x: (linalg.logm(x) ** 2).sum())
    mapped = jax.shard_map(gradient, mesh=mesh, in_specs=split, out_specs=split)
    for fn in gradient, mapped:
        found = jax.jit(fn)(jax.device_put(x, NamedSharding(mesh, split)))
        assert_allclose(found, gradient(x), atol=1e-5)
    with jax.set_mesh(jax.make_mesh((2,), ("batch",), axis_types=(AxisType.Explicit,))):
        found = jax.jit(gradient)(jax.device_put(x, split))
    assert_allclose(found, gradient(x), atol=1e-5)


def test_portable_code_can_be_exported(x):
    any_number = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 7, 7"), x.dtype)
    with linalg.portable():
        exported = jax.export.export(jax.jit(linalg.logm))(any_number)
    assert_allclose(exported.call(x), linalg.logm(x), atol=1e-5)


def test_mixed_precisions_are_left_to_jax(x):
    with jax.enable_x64():
        pivots = last_pivot(x, np.full((20, 1, 7), 0.5))
    assert_allclose(pivots, np.linalg.cholesky(x - np.eye(7) / 2)[:, -1, -1], rtol=1e-4)
