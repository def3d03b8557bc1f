import jax
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh

from spdjax._kernels import scan
from spdjax.distances import Lookup


@pytest.fixture
def problem(rng):
    """Make queries of a kind, and codes of which many tie."""

    def make(kind, count, rows, width):
        pool = rng.integers(0, 256, (rows // 4 + 1, width), np.uint8)
        if kind is Lookup:
            queries = Lookup(rng.normal(size=(count, width, 256)).astype(np.float32))
        else:
            queries = kind(rng.choice(pool, count))
        return queries, rng.choice(pool, rows)

    return make


@pytest.fixture
def check():
    """Require what a stable sort of the plain formula gives."""

    def compare(found, queries, codes, k, allowed=None):
        rows = np.arange(len(codes)) if allowed is None else np.flatnonzero(allowed)
        distances = np.asarray(jax.jit(type(queries).to)(queries, codes))[:, rows]
        order = np.argsort(distances, kind="stable")[:, :k]
        real = order.shape[1]
        assert found[0].dtype == distances.dtype
        assert found[0].shape == found[1].shape == (len(distances), k)
        np.testing.assert_array_equal(found[1][:, :real], rows[order])
        np.testing.assert_array_equal(found[0][:, :real], np.take_along_axis(distances, order, 1))
        np.testing.assert_array_equal(found[1][:, real:], -1)

    return compare


@pytest.fixture
def mesh():
    """Make a mesh of virtual CPU devices."""

    def make(*shape):
        devices = np.reshape(jax.devices("cpu")[: np.prod(shape)], shape)
        return Mesh(devices, ("a", "b")[: len(shape)], axis_types=(AxisType.Auto,) * len(shape))

    return make


@pytest.fixture(autouse=True)
def numpy_scan(monkeypatch):
    """Searches use NumPy unless they are large, so that only `test_host` compiles kernels."""
    monkeypatch.setattr(scan, "WORTH_KERNELS", 2**27)
