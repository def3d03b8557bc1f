"""Functions of eigenvalues, each with its divided difference in a form that does not cancel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array


class Scalar(NamedTuple):
    """A function f of eigenvalues, with one parameter p."""

    value: Callable[[Array, Any], Array]  # (x, p) ↦ f(x)
    slope: Callable[[Array, Array, Any], Array]  # (a ≥ b, p) ↦ (f(a) − f(b)) / (a − b), or f′(a)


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


def _power(x: Array, p: Array) -> Array:
    rounding = x.shape[-1] * jnp.finfo(x.dtype).eps * jnp.abs(x).max(-1, keepdims=True)
    return jnp.where((x < 0) & (x > -rounding), 0, x) ** p  # a singular matrix has a square root


def _power_slope(a: Array, b: Array, p: Array) -> Array:
    rise = -(a**p) * jnp.expm1(-p * jnp.log1p((a - b) / b))
    return _quotient(jnp.where(b > 0, rise, a**p - b**p), a - b, p * a ** (p - 1))


RECTIFY = Scalar(jnp.maximum, _rectify_slope)
LOG = Scalar(lambda x, floor: jnp.log(jnp.maximum(x, floor)), _log_slope)
EXP = Scalar(lambda x, _: jnp.exp(x), _exp_slope)
POWER = Scalar(_power, _power_slope)
