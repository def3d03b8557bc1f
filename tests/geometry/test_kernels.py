import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import pairwise_distance

from spdjax import geometry
from spdjax._kernels import available

METRICS = pytest.mark.parametrize(
    ("metric", "name"), [("airm", "riemann"), ("logeuclid",) * 2, ("stein", "logdet")]
)


def awkward(rng, d):
    """Lanes that converge at different speeds: ties, diagonal and split matrices, any scale."""
    q = np.linalg.qr(rng.normal(size=(19, d, d)))[0]
    values = 10 ** rng.uniform(-1, 1, (19, 1, d))
    q[:3] = np.eye(d)
    values[0], values[3:6, :, d // 3 :] = 1, 0.1
    x = (q * values) @ q.mT
    x[6, : d // 2, d // 2 :] = x[6, d // 2 :, : d // 2] = 0
    x[7], x[8], x[9] = x[10], 1e-9 * x[8], 1e9 * x[9]
    return x


@METRICS
@pytest.mark.parametrize("d", [1, 2, 23])
def test_the_kernels_match_pyriemann(rng, metric, name, d):
    x = awkward(rng, d)
    expected = pairwise_distance(x, metric=name, squared=True)
    with jax.default_device(jax.devices("cpu")[0]):
        program = geometry.pairwise.lower(x, metric=metric).as_text()
        kernel = "eigh" if metric == "logeuclid" else metric
        assert (f"spdjax_{kernel}_" in program) == (available() and d > 1)
        within = geometry.pairwise(x, metric=metric, squared=True)
    assert_allclose(within, expected, rtol=1e-4, atol=1e-3)
    assert not np.diag(within).any()


@METRICS
def test_double_precision(rng, metric, name):
    x = awkward(rng, 23)
    with jax.enable_x64(True):
        table = geometry.pairwise(x[:3], x, metric, squared=True)
    assert_allclose(table, pairwise_distance(x[:3], x, name, squared=True), rtol=1e-11, atol=1e-11)
