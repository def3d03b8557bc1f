"""The public functions: each checks its arguments and hands over to the metric's own formula."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from spdjax.geometry import airm, flat, fused, stein, tiles, wasserstein
from spdjax.linalg import Symmetric, dense, sym

_GEOMETRIES: dict[str, Any] = {
    "airm": airm,
    "logeuclid": flat.LogEuclidean(),
    "logcholesky": flat.LogCholesky(),
    "wasserstein": wasserstein,
    "stein": stein,
}
METRICS = tuple(_GEOMETRIES)


@partial(jax.jit, static_argnames=("metric", "squared"))
def distance(
    a: Symmetric, b: Symmetric, metric: str = "airm", *, squared: bool = False
) -> Float[Array, "..."]:
    """The distance between matrices, whose batch axes broadcast.

    The square of the "stein" distance is the Stein divergence.
    """
    geometry = _geometry(metric)
    squares = geometry.squared(*map(geometry.prepare, _matrices(a, b)))
    return squares if squared else _root(squares)


@partial(jax.jit, static_argnames=("metric", "squared"))
def pairwise(
    a: Symmetric, b: Symmetric | None = None, metric: str = "airm", *, squared: bool = False
) -> Float[Array, "... n m"]:
    """The distances from each of `a` (..., n, d, d) to each of `b`, or of `a` itself."""
    stacks = _stacks(a) if b is None else _stacks(a, b)
    geometry = _geometry(metric)

    def plain(*stacks: Array) -> Array:
        prepared = map(geometry.prepare, stacks)
        if isinstance(geometry, flat.Flat):
            return tiles.euclidean(*prepared)
        return tiles.table(geometry.squared, *prepared)

    signature = "(n,d,d)->(n,n)" if len(stacks) == 1 else "(n,d,d),(m,d,d)->(n,m)"
    squares = jnp.vectorize(partial(fused.table, metric, plain), signature=signature)(*stacks)
    return squares if squared else _root(squares)


@partial(jax.jit, static_argnames="metric")
def mean(
    x: Symmetric, weights: Float[ArrayLike, "... n"] | None = None, metric: str = "airm"
) -> Float[Array, "... d d"]:
    """The matrix with the least weighted sum of squared distances to `x` (..., n, d, d).

    Weights are not negative, and need not sum to one. Iterations run to the precision of `x`.
    """
    (stack,) = _stacks(x)
    count = stack.shape[-3]
    weights = jnp.asarray(jnp.ones(count) if weights is None else weights, stack.dtype)
    if weights.shape[-1:] != (count,):
        raise ValueError(f"weights of shape {weights.shape} do not fit {count} matrices")
    centre = jnp.vectorize(_geometry(metric).mean, signature="(n,d,d),(n)->(d,d)")
    return sym(centre(stack, weights / weights.sum(-1, keepdims=True)))


@partial(jax.jit, static_argnames="metric")
def geodesic(
    a: Symmetric, b: Symmetric, t: Float[ArrayLike, "..."], metric: str = "airm"
) -> Float[Array, "... d d"]:
    """The point at `t` on the shortest path from `a` (t = 0) to `b` (t = 1)."""
    a, b = _matrices(a, b)
    return sym(_riemannian(metric).geodesic(a, b, jnp.asarray(t, a.dtype)[..., None, None]))


@partial(jax.jit, static_argnames="metric")
def log_map(x: Symmetric, base: Symmetric, metric: str = "airm") -> Float[Array, "... d d"]:
    """The velocity at `base` of the geodesic that reaches `x` at t = 1."""
    return sym(_riemannian(metric).log_map(*_matrices(x, base)))


@partial(jax.jit, static_argnames="metric")
def exp_map(v: Symmetric, base: Symmetric, metric: str = "airm") -> Float[Array, "... d d"]:
    """The point that the geodesic from `base` with velocity `v` reaches at t = 1."""
    return sym(_riemannian(metric).exp_map(*_matrices(v, base)))


@partial(jax.jit, static_argnames="metric")
def transport(
    v: Symmetric, a: Symmetric, b: Symmetric, metric: str = "airm"
) -> Float[Array, "... d d"]:
    """The tangent vector `v` at `a`, carried in parallel along the geodesic to `b`."""
    return sym(_riemannian(metric).transport(*_matrices(v, a, b)))


@partial(jax.jit, static_argnames="metric")
def tangent_features(x: Symmetric, base: Symmetric, metric: str = "airm") -> Float[Array, "... k"]:
    """`log_map` as vectors with the metric's inner product, so their length is the distance.

    There are d(d + 1)/2 features, or d² for "wasserstein".
    """
    return _riemannian(metric).tangent_features(*_matrices(x, base))


def _geometry(metric: str) -> Any:
    if metric not in _GEOMETRIES:
        raise ValueError(f"metric must be one of {', '.join(METRICS)}, not {metric!r}")
    return _GEOMETRIES[metric]


def _riemannian(metric: str) -> Any:
    if metric == "stein":
        raise ValueError("the Stein divergence has distances and means only: use metric='airm'")
    return _geometry(metric)


def _matrices(*arguments: Symmetric) -> list[Array]:
    """Symmetric arrays of one width and type."""
    arrays = [dense(x) for x in arguments]
    if len({x.shape[-1] for x in arrays}) > 1:
        raise ValueError(f"the matrices differ in width: shapes {[x.shape for x in arrays]}")
    return [sym(x.astype(jnp.result_type(*arrays))) for x in arrays]


def _stacks(*arguments: Symmetric) -> list[Array]:
    stacks = _matrices(*arguments)
    for x in stacks:
        if x.ndim < 3 or not x.shape[-3]:
            raise ValueError(f"expected one or more matrices (..., n, d, d), got shape {x.shape}")
    return stacks


def _root(squares: Array) -> Array:
    """The square root, with a zero gradient where the distance is zero."""
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))
