import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

from spdjax.linalg import stiefel

retract = jax.jit(stiefel.retract)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_steps_of_every_size_give_the_q_of_numpy(rng, dtype, tolerance):
    w = np.linalg.qr(rng.normal(size=(2, 12, 5)))[0]
    for size in [0, *np.logspace(-10, 2, 120)]:
        step = size * rng.normal(size=w.shape)
        q, r = np.linalg.qr(w + step)
        with jax.enable_x64(dtype == np.float64):
            found = retract(w.astype(dtype), step.astype(dtype))
        assert_allclose(found, q * np.sign(r.diagonal(0, 1, 2))[:, None], rtol=0, atol=tolerance)


@pytest.mark.parametrize("size", [1e-10, 0.02, 3])
def test_the_retraction_is_differentiable(rng, size):
    w = np.linalg.qr(rng.normal(size=(6, 3)))[0]
    with jax.enable_x64():
        check_grads(retract, (w, size * rng.normal(size=w.shape)), 1, ["rev"])


@pytest.mark.parametrize("shape", [(3, 1), (22, 20), (400, 200), (1000, 1000)])
def test_orthonormal_weights_are_told_from_ones_that_have_drifted(rng, shape):
    w = np.float32(np.linalg.qr(rng.normal(size=shape))[0])
    contains = jax.jit(stiefel.contains)
    assert contains(w)
    w[:, -1] *= 1.001
    assert not contains(w)
