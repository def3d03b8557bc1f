import jax
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from spdjax import nn

KEY = jax.random.key(0)


@pytest.fixture
def x(with_spectrum, rng):
    return np.float32(with_spectrum(rng.uniform(0.2, 3, (6, 4))))


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (nn.LogEig(), scipy.linalg.logm),
        (nn.ExpEig(), scipy.linalg.expm),
        (nn.PowerEig(0.3), lambda a: scipy.linalg.fractional_matrix_power(a, 0.3)),
        (nn.ReEig(5.0), lambda a: 5 * np.eye(4)),
        (nn.TraceNorm(), lambda a: a / np.trace(a)),
        (nn.Shrinkage(0.2), lambda a: 0.8 * a + 0.05 * np.trace(a) * np.eye(4)),
        (nn.Shrinkage(0.2, learn=True), lambda a: 0.8 * a + 0.05 * np.trace(a) * np.eye(4)),
        (nn.Vech(), lambda a: (a * np.sqrt(2 - np.eye(4)))[np.triu_indices(4)]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_layers_match_their_formulas(layer, formula, x):
    y, _ = layer.init_with_output(KEY, x)
    assert_allclose(y, [formula(np.float64(a)) for a in x], atol=3e-5)


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (nn.BiMap(3), "ik,bcij,jl->bckl"),
        (nn.MultiBiMap(3), "cik,bcij,cjl->bckl"),
        (nn.MultiBiMap(3, channels=5), "ocik,bcij,ocjl->bokl"),
    ],
)
def test_bimaps(layer, formula, x):
    x = x.reshape(3, 2, 4, 4)
    y, variables = jax.jit(layer.init_with_output)(KEY, x)
    w = np.asarray(variables["params"]["stiefel"])
    assert np.abs(w.mT @ w - np.eye(3)).max() < 1e-5
    assert_allclose(y, np.einsum(formula, w, x, w), atol=1e-5)


def test_a_wide_bimap(rng):
    x = np.float32(rng.normal(size=(60, 60)))
    y, variables = jax.jit(nn.BiMap(50).init_with_output)(KEY, x + x.T)
    w = np.asarray(variables["params"]["stiefel"])
    assert_allclose(y, w.T @ (x + x.T) @ w, atol=1e-4)


def test_dropout_removes_whole_features_and_stays_definite(x):
    layer = nn.SPDDropout(0.5, eps=1e-3)
    assert_allclose(layer.apply({}, x, deterministic=True), x)
    y = np.asarray(layer.apply({}, x, deterministic=False, rngs={"dropout": KEY}))
    kept = y.diagonal(axis1=1, axis2=2) > 1e-2
    assert 0.2 < kept.mean() < 0.8
    assert_allclose(y, np.where(kept[:, None] & kept[..., None], 2 * x, 1e-3 * np.eye(4)))
    assert np.linalg.eigvalsh(y).min() > 0
