"""Functions of symmetric matrices: f(X) = U f(Σ) Uᵀ, where X = UΣUᵀ.

If the gradient with respect to f(X) is G, that with respect to X is U (L ∘ UᵀGU) Uᵀ. Here Lᵢⱼ is
the slope (f(λᵢ) − f(λⱼ)) / (λᵢ − λⱼ), or f′(λᵢ) where the two are equal. Each function below stands
beside its slope, in a form that loses no digits when eigenvalues are close.

Reverse mode goes through one `custom_vjp`. JAX cannot run such a rule forwards, so
`forward_mode=True` uses a `custom_jvp` of the same derivative. Both can be differentiated again.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from spdjax._meshes import auto_sharded, varying_together
from spdjax.linalg.derivatives import differential, spectrum_for
from spdjax.linalg.forms import Factored, Symmetric, dense, dtype, standard
from spdjax.linalg.spectrum import Scalar, Spectrum, along_parameter

_Input = Array | Factored


def logm(
    x: Symmetric, floor: ScalarLike = -jnp.inf, *, forward_mode: bool = False
) -> Float[Array, "... d d"]:
    """LogEig's U log(Σ) Uᵀ, the matrix logarithm.

    With a `floor`, it gives `logm(rectify(x, floor))` from a single decomposition.
    """
    return _apply(LOG, x, floor, forward_mode)


def _log_slope(a: Array, b: Array, floor: Array) -> Array:
    """LogEig's slope: (log a − log b) / (a − b) = log1p((a − b) / b) / (a − b), or 1 / a."""
    a, b = jnp.maximum(a, b), jnp.minimum(a, b)
    high, low = jnp.maximum(a, floor), jnp.maximum(b, floor)
    return _quotient(jnp.log1p((high - low) / low), a - b, jnp.where(a < floor, 0, 1 / high))


LOG = Scalar(lambda x, floor: jnp.log(jnp.maximum(x, floor)), _log_slope)


def expm(x: Symmetric, *, forward_mode: bool = False) -> Float[Array, "... d d"]:
    """The matrix exponential of symmetric matrices."""
    return _apply(EXP, x, 0.0, forward_mode)


def _exp_slope(a: Array, b: Array, _: Array) -> Array:
    gap = jnp.abs(a - b)
    return jnp.maximum(jnp.exp(a), jnp.exp(b)) * _quotient(-jnp.expm1(-gap), gap, jnp.ones_like(a))


EXP = Scalar(lambda x, _: jnp.exp(x), _exp_slope)


def powm(x: Symmetric, p: ScalarLike, *, forward_mode: bool = False) -> Float[Array, "... d d"]:
    """The matrix power, differentiable in `p` too."""
    return _apply(POWER, x, p, forward_mode)


def sqrtm(x: Symmetric, *, forward_mode: bool = False) -> Float[Array, "... d d"]:
    """The positive semi-definite square root."""
    return powm(x, 0.5, forward_mode=forward_mode)


def _semidefinite(values: Array) -> Array:
    """Raise to zero what only rounding made negative, so that a singular matrix has roots."""
    largest = jnp.abs(values).max(-1, keepdims=True)
    rounding = max(values.shape[-1], 8) * jnp.finfo(values.dtype).eps * largest
    return jnp.where((values < 0) & (values > -rounding), 0, values)


def _power(x: Array, p: Array) -> Array:
    """xᵖ. A root is infinitely steep at 0, and its derivatives there are taken as 0.

    That is exact for every change of a singular matrix that keeps its rank.
    """
    flat = (x == 0) & (p > 0) & (p % 1 != 0)
    return jnp.where(flat, 0, jnp.where(flat, 1, x) ** p)


def _power_slope(a: Array, b: Array, p: Array) -> Array:
    flat = (a == 0) & (p >= 0) & (p < 1)
    tangent = jnp.where(flat, 0, p * jnp.where(flat, 1, a) ** (p - 1))
    # Powers are slow, so they are taken of each eigenvalue before the pairs are put in order.
    upper, lower = jnp.where(a > b, a**p, b**p), jnp.where(a > b, b**p, a**p)
    gap, least = jnp.abs(a - b), jnp.minimum(a, b)
    ratio = jnp.where(least > 0, gap, 0) / jnp.where(least > 0, least, 1)
    rise = jnp.where(least > 0, -upper * jnp.expm1(-p * jnp.log1p(ratio)), upper - lower)
    return _quotient(rise, gap, tangent)


POWER = Scalar(_power, _power_slope, _semidefinite)


def rectify(
    x: Symmetric, eps: ScalarLike = 1e-4, *, forward_mode: bool = False
) -> Float[Array, "... d d"]:
    """ReEig's U max(Σ, ε) Uᵀ: the matrices with their eigenvalues raised to at least `eps`."""
    return _apply(RECTIFY, x, eps, forward_mode)


def _rectify_slope(a: Array, b: Array, eps: Array) -> Array:
    rise = jnp.maximum(a, eps) - jnp.maximum(b, eps)
    return _quotient(rise, a - b, (a >= eps).astype(a.dtype))


RECTIFY = Scalar(jnp.maximum, _rectify_slope)


def _quotient(rise: Array, gap: Array, tangent: Array) -> Array:
    """rise / gap, or the slope of the tangent where the gap is zero."""
    return jnp.where(gap == 0, tangent, rise / jnp.where(gap == 0, 1, gap))


@partial(jax.jit, static_argnums=(0, 3))
@auto_sharded()
def _apply(f: Scalar, x: Symmetric, p: ScalarLike, forward_mode: bool) -> Array:
    if jnp.ndim(p):
        raise ValueError(f"expected a scalar parameter, got shape {jnp.shape(p)}: use jax.vmap")
    x, p = varying_together(standard(x), jnp.asarray(p, dtype(x)))
    return (_value if forward_mode else _reverse)(f, x, p)


def _value(f: Scalar, x: _Input, p: Array) -> Array:
    return _remember(f, x, p)[0]


def _remember(f: Scalar, x: _Input, p: Array) -> tuple[Array, tuple[_Input, Array, Spectrum]]:
    saved = x, p, spectrum_for(f, x)
    return differential(f, *saved), saved


def _pull_back(f: Scalar, saved: tuple[_Input, Array, Spectrum], g: Array) -> tuple[_Input, Array]:
    (dx,) = jax.vjp(dense, saved[0])[1](differential(f, *saved, g))
    return dx, jnp.sum(g * differential(along_parameter(f), *saved))


_reverse = jax.custom_vjp(_value, nondiff_argnums=(0,))
_reverse.defvjp(_remember, _pull_back)
