"""Functions of eigenvalues, each with its divided difference in a form that does not cancel."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array


class Scalar(NamedTuple):
    """A function f of eigenvalues, with one parameter p."""

    value: Callable[[Array, Any], Array]  # (x, p) ↦ f(x)
    slope: Callable[[Array, Array, Any], Array]  # (a ≥ b, p) ↦ (f(a) − f(b)) / (a − b), or f′(a)
    repair: Callable[[Array], Array] = jnp.asarray  # of eigenvalues that rounding took out of range


def along_parameter(f: Scalar) -> Scalar:
    """∂f/∂p."""

    def differentiated(fn: Callable[..., Array], *arguments: Array) -> Array:
        *xs, p = arguments
        return jax.jvp(partial(fn, *xs), (p,), (jnp.ones_like(p),))[1]

    return Scalar(partial(differentiated, f.value), partial(differentiated, f.slope), f.repair)


def _quotient(rise: Array, gap: Array, tangent: Array) -> Array:
    return jnp.where(gap == 0, tangent, rise / jnp.where(gap == 0, 1, gap))


def _rectify_slope(a: Array, b: Array, eps: Array) -> Array:
    rise = jnp.maximum(a, eps) - jnp.maximum(b, eps)
    return _quotient(rise, a - b, (a >= eps).astype(a.dtype))


def _log_slope(a: Array, b: Array, floor: Array) -> Array:
    high, low = jnp.maximum(a, floor), jnp.maximum(b, floor)
    return _quotient(jnp.log1p((high - low) / low), a - b, jnp.where(a < floor, 0, 1 / high))


def _exp_slope(a: Array, b: Array, _: Array) -> Array:
    return jnp.exp(a) * _quotient(-jnp.expm1(b - a), a - b, jnp.ones_like(a))


def _semidefinite(values: Array) -> Array:
    """Zero for an eigenvalue that is negative by rounding, so that a singular matrix has roots."""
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
    ratio = jnp.where(b > 0, a - b, 0) / jnp.where(b > 0, b, 1)
    rise = jnp.where(b > 0, -(a**p) * jnp.expm1(-p * jnp.log1p(ratio)), a**p - b**p)
    return _quotient(rise, a - b, tangent)


RECTIFY = Scalar(jnp.maximum, _rectify_slope)
LOG = Scalar(lambda x, floor: jnp.log(jnp.maximum(x, floor)), _log_slope)
EXP = Scalar(lambda x, _: jnp.exp(x), _exp_slope)
POWER = Scalar(_power, _power_slope, _semidefinite)
