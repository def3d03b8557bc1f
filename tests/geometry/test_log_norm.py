import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from spdjax.geometry.airm import squared_log_norm


@pytest.mark.parametrize("d", [1, 24])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-5), (np.float64, 1e-12)])
def test_it_is_the_sum_of_squared_log_eigenvalues(rng, d, dtype, tolerance):
    logs = rng.uniform(-1, 1, (6, d)) * np.c_[[0, 0.1, 3, 3, 3, 3]] + np.c_[[0, 0, 0, 0, -20, 20]]
    logs[2, d // 3 :] = -3  # ties
    q = np.linalg.qr(rng.normal(size=(6, d, d)))[0]
    x = ((q * np.exp(logs)[:, None]) @ q.mT).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        result = jax.jit(squared_log_norm)(x)
    assert_allclose(result, (logs**2).sum(1), rtol=tolerance, atol=tolerance / 100)


def test_a_graded_matrix_keeps_its_smallest_eigenvalues():
    logs = np.array([[-14.0, 0, 14], [-25, 0, 25], [40, -30, 0]])
    x = np.exp(logs)[:, None] * np.eye(3)
    assert_allclose(jax.jit(squared_log_norm)(x), (logs**2).sum(1), rtol=1e-4)
