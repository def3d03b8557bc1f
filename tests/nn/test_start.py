import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from spdjax import linalg, nn

KEY = jax.random.key(0)
BACKBONE = nn.Backbone((6, 4, 3), from_data=True)
start = jax.jit(BACKBONE.init_with_output)


@pytest.fixture
def frames(rng):
    return np.float32(rng.normal(size=(7, 40, 6)) * [1, 30, 1, 10, 100, 3])


def test_it_keeps_the_main_directions_and_standardises_the_logarithms(frames):
    x = np.asarray(linalg.covariance(frames))
    logs, variables = jax.device_get(start(KEY, x))
    first, second = (variables["params"][f"BiMap_{i}"]["stiefel"] for i in range(2))
    assert_allclose(first.T @ first, np.eye(4), atol=1e-5)
    assert_allclose(np.abs(first @ second), np.eye(6)[:, [4, 1, 3]], atol=0.15)
    assert_allclose(logs.mean(0), 0, atol=1e-5)
    assert logs.std() == pytest.approx(1, abs=1e-4)

    w = first @ second @ variables["params"]["whitening"]
    size = np.exp(variables["params"]["log_size"])
    values, vectors = np.linalg.eigh(w.T @ np.float64(x) @ w / size)
    literal = (vectors * np.log(values)[:, None]) @ vectors.mT
    assert np.abs(literal.mean(0)).max() < 0.2  # the whitening has done most of the centring
    assert_allclose(logs, (literal - literal.mean(0)) / literal.var(0).mean() ** 0.5, atol=1e-2)
    assert_allclose(jax.jit(BACKBONE.apply)(variables, x[2]), logs[2], atol=1e-3)


def test_factored_matrices_and_other_units_give_the_same_start(frames):
    logs = np.abs(start(KEY, linalg.covariance(frames))[0])  # a direction's sign is arbitrary
    assert_allclose(np.abs(start(KEY, linalg.factored_covariance(frames))[0]), logs, atol=1e-2)
    (_, usual), (scaled_logs, scaled) = (
        start(KEY, linalg.covariance(k * frames)) for k in (1, 1e3)
    )
    assert_allclose(np.abs(scaled_logs), logs, atol=1e-2)
    for name in ("whitening", "gain"):  # so that one learning rate suits both
        assert_allclose(abs(scaled["params"][name]), abs(usual["params"][name]), atol=1e-2)


def test_blank_data_starts_finite_and_one_matrix_is_refused(frames):
    x = np.array(linalg.covariance(frames))
    x[0] = 0
    for batch in (x, 0 * x):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(start(KEY, batch)))
    with pytest.raises(ValueError, match="batch of training data"):
        start(KEY, x[:1])
