import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from spdjax import linalg


def by_eigenvalues(f):
    def apply(x):
        values, vectors = np.linalg.eigh(x)
        return (vectors * f(values)) @ vectors.T

    return apply


FUNCTIONS = {
    "log": (linalg.logm, scipy.linalg.logm),
    "exp": (linalg.expm, scipy.linalg.expm),
    "sqrt": (linalg.sqrtm, scipy.linalg.sqrtm),
    "power": (partial(linalg.powm, p=-0.7), by_eigenvalues(lambda s: s**-0.7)),
    "rectify": (partial(linalg.rectify, eps=0.8), by_eigenvalues(lambda s: np.maximum(s, 0.8))),
    "floored log": (partial(linalg.logm, floor=0.8), by_eigenvalues(lambda s: np.log(s.clip(0.8)))),
}
SPECTRA = [[0.2, 0.5, 1, 2, 3], [0.5, 0.5, 0.5, 2, 2], [1, 1 + 1e-7, 1 + 1e-4, 2, 3], [1] * 5]


def assert_near(actual, expected, tolerance):
    assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-7)])
def test_values_and_both_modes_match_finite_differences(name, dtype, tolerance, with_spectrum, rng):
    ours, oracle = FUNCTIONS[name]
    x, g = with_spectrum(SPECTRA), rng.normal(size=(4, 5, 5))
    e = linalg.sym(g)
    slope = np.stack(
        [oracle(a + 1e-5 * b) - oracle(a - 1e-5 * b) for a, b in zip(x, e, strict=True)]
    )

    @jax.jit
    def everything(x, g):
        y, pull_back = jax.vjp(ours, x)
        return y, *pull_back(g), jax.jvp(partial(ours, forward_mode=True), (x,), (g,))[1]

    with jax.enable_x64(dtype == "float64"), jax.numpy_dtype_promotion("strict"):
        y, reverse, forward = everything(x.astype(dtype), g.astype(dtype))
    assert y.dtype == reverse.dtype == dtype
    assert_near(y, np.stack([oracle(a) for a in x]), tolerance)
    assert_near(reverse, slope / 2e-5, tolerance)
    assert_near(forward, slope / 2e-5, tolerance)


@pytest.mark.parametrize("name", ["log", "power", "rectify"])
def test_a_factored_matrix_gives_what_its_dense_form_does(name, rng):
    f = FUNCTIONS[name][0]
    factor = rng.normal(size=(3, 4, 9))
    factor[1, 2:], factor[2, 1] = 0, -factor[2, 0]  # padding, and dependent rows
    x = linalg.Factored(jnp.float32(factor), jnp.array([1.0, 0.05, 0.3]))
    g = jnp.float32(rng.normal(size=(3, 9, 9)))

    def results(f):
        y, pull_back = jax.vjp(f, x)
        return y, *pull_back(g)[0]

    fast, plain = jax.jit(lambda: (results(f), results(lambda x: f(linalg.dense(x)))))()
    for ours, expected in zip(fast, plain, strict=True):
        assert_near(ours, expected, 3e-4)


def test_log_gradient_at_exact_ties(rng):
    gradient = jax.jit(jax.grad(lambda x, g: jnp.sum(g * linalg.logm(x))))
    g = np.float32(rng.normal(size=(3, 3)))
    assert_allclose(gradient(np.eye(3), g), (g + g.T) / 2, atol=1e-6)
    expected = [[0.25, 0.462098, 0.462098], [0.462098, 1, 1], [0.462098, 1, 1]]
    assert_allclose(gradient(np.diag([4.0, 1, 1]), np.ones((3, 3))), expected, rtol=1e-5)


def test_a_small_gap_is_not_a_tie_whatever_else_is_in_the_batch():
    batch = np.stack([np.diag([1e-4, 1e-2, 1e3]), 1e8 * np.eye(3)])
    gradient = jax.grad(lambda x: jnp.sum(linalg.logm(x)[:, [0, 1], [1, 0]]))(batch)
    assert gradient[0, 0, 1] == pytest.approx(465.17, rel=1e-4)


def test_gradient_through_a_rectified_rank_one_matrix():
    x = np.outer([1.0, 2, 3], [1, 2, 3])
    fused = jax.grad(lambda x: jnp.trace(linalg.logm(x, 1e-4)))(x)
    chained = jax.grad(lambda x: jnp.trace(linalg.logm(linalg.rectify(x, 1e-4))))(x)
    assert_allclose(fused, x / 196, atol=1e-6)
    assert_allclose(chained, x / 196, atol=2e-3)


def test_indefinite_input():
    assert_allclose(linalg.expm(np.diag([-1, 1])), np.diag([0.367879, 2.718282]), atol=1e-6)
    assert_allclose(linalg.rectify(np.diag([-1, 2])), np.diag([1e-4, 2]), atol=1e-7)
    assert np.isnan(linalg.logm(np.diag([-1, 2])) + linalg.sqrtm(np.diag([-1, 2]))).all()


def test_a_singular_matrix_has_a_square_root(with_spectrum):
    x = with_spectrum([[0, 0, 0, 1, 4]] * 4)
    root = np.float64(linalg.sqrtm(x))
    assert_allclose(root @ root, x, atol=1e-5)


def test_the_exponent_may_be_traced_and_learned(with_spectrum):
    x = with_spectrum(SPECTRA[1])
    slopes = jax.vmap(jax.grad(lambda p: jnp.trace(linalg.powm(x, p))))(jnp.array([0.0, 1.5]))
    s = np.array(SPECTRA[1])
    assert_allclose(slopes, [np.log(s).sum(), (s**1.5 * np.log(s)).sum()], rtol=1e-5)


def test_one_nan_matrix_leaves_the_others_alone(with_spectrum):
    x = with_spectrum(SPECTRA)
    clean = linalg.logm(x)
    x[0, 1, 1] = np.nan
    assert_array_equal(linalg.logm(x)[1:], clean[1:])


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"square matrices.*\(2, 3\)"):
        linalg.logm(np.ones((2, 3)))
    with pytest.raises(ValueError, match="scalar"):
        linalg.powm(np.eye(2), np.ones(2))


def test_half_vectorisation_is_an_isometry_with_an_inverse(with_spectrum):
    x = with_spectrum(SPECTRA)
    v = np.asarray(linalg.vech(x))
    assert_allclose(v @ v.T, np.einsum("aij,bij->ab", x, x), rtol=1e-5)
    assert_allclose(linalg.unvech(v), x, atol=1e-6)


@pytest.mark.parametrize("form", [linalg.covariance, linalg.factored_covariance])
def test_the_square_root_of_a_singular_covariance_has_its_gradient(form, rng):
    """With F = UΣVᵀ the root of FᵀF is VΣVᵀ, which is smooth while the rank stays the same."""
    frames, change = rng.normal(size=(2, 4, 3, 6))
    frames[1], frames[2, :, 0], change[2, :, 0] = 0, 0, 0  # a blank set, and a dead feature
    probe = rng.normal(size=(6, 6))

    def oracle(frames):
        _, s, vt = np.linalg.svd((frames - frames.mean(1, keepdims=True)) / 2**0.5, False)
        return np.sum((vt.mT * s[:, None]) @ vt * probe, (1, 2))

    gradient = jax.jit(jax.grad(lambda f: jnp.sum(linalg.sqrtm(form(f, ridge=0)) * probe)))(frames)
    slopes = (oracle(frames + 1e-6 * change) - oracle(frames - 1e-6 * change)) / 2e-6
    assert_allclose(np.sum(gradient * change, (1, 2)), slopes, atol=2e-2)


def test_the_hessian_of_the_logarithm_at_the_identity():
    """log(I + E) = E − E²/2 + ..., so the second derivative along A and B is −(AB + BA)/2."""
    units = linalg.sym(np.eye(9).reshape(3, 3, 3, 3))
    product = np.einsum("abij,cdjk->ikabcd", units, units)
    expected = -(product + product.swapaxes(0, 1)) / 2
    assert_allclose(jax.jit(jax.hessian(linalg.logm))(np.eye(3)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("order", "dtype", "tolerance"),
    [(2, "float32", 1e-3), (2, "float64", 1e-8), (3, "float64", 1e-5)],
)
def test_higher_derivatives_at_gaps_of_every_size(order, dtype, tolerance, with_spectrum, rng):
    """The exponential of a block matrix holds the terms of exp(X + tE) by powers of t."""
    gaps = np.append(0, np.logspace(-12, 0, 25))[:, None]
    x, e = with_spectrum(1 + gaps * [0, 0.4, 1, 1]), linalg.sym(rng.normal(size=(4, 4)))
    blocks = [np.kron(np.eye(order + 1), a) + np.kron(np.eye(order + 1, k=1), e) for a in x]
    expected = math.factorial(order) * scipy.linalg.expm(np.array(blocks))[:, :4, -4:]

    def derivative(n, t):
        if not n:
            return linalg.expm(x.astype(dtype) + t * e.astype(dtype), forward_mode=True)
        return jax.jvp(partial(derivative, n - 1), (t,), (jnp.ones_like(t),))[1]

    with jax.enable_x64(dtype == "float64"):
        found = jax.jit(partial(derivative, order))(np.zeros((), dtype))
    assert_near(found, expected, tolerance)


def test_one_shift_or_bound_serves_the_whole_batch(rng):
    factor = np.float32(rng.normal(size=(3, 2, 4)))
    x, weights = factor.mT @ factor + 1e-3 * np.eye(4), [np.eye(4, 3), np.eye(3, 2)]
    for form in linalg.Factored(factor, 1e-3), linalg.Bounded(x, 1e-3):
        assert linalg.at_least(form, 1e-4).tolist() == [True] * 3
        assert_allclose(linalg.trace(form), np.trace(x, 0, 1, 2), rtol=1e-5)
        assert_allclose(linalg.rectified_stack(form, weights, 1e-4), x[:, :2, :2], atol=1e-5)
    with pytest.raises(ValueError, match=r"shift of shape \(2,\) does not fit a batch \(3,\)"):
        linalg.logm(linalg.Factored(factor, np.ones(2)))
