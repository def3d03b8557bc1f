"""The public functions: each checks its arguments and hands over to the metric's own formula."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from spdjax._kernels import distance_table, exportable
from spdjax._meshes import auto_sharded
from spdjax._rules import Function
from spdjax.geometry import airm, flat, stein, tiles, wasserstein
from spdjax.linalg import Symmetric, dense, sym
from spdjax.linalg.factorisations import definite
from spdjax.linalg.products import diagonal

_GEOMETRIES: dict[str, Any] = {
    "airm": airm,
    "logeuclid": flat.LogEuclidean(),
    "logcholesky": flat.LogCholesky(),
    "wasserstein": wasserstein,
    "stein": stein,
}
METRICS = tuple(_GEOMETRIES)
_MARGIN = 8  # The zero eigenvalue of a singular covariance is off by up to 4 rounding errors.


def _compiled(*static: str, core: int = 2) -> Callable[[Function], jax.stages.Wrapped]:
    """`jax.jit` with these static arguments, for a function that can be sharded and exported."""
    return lambda fn: jax.jit(exportable(auto_sharded(core)(fn)), static_argnames=static)


@_compiled("metric", "squared")
def distance(
    a: Symmetric, b: Symmetric, metric: str = "airm", *, squared: bool = False
) -> Float[Array, "..."]:
    """The distance between matrices, whose batch axes broadcast.

    The square of the "stein" distance is the Stein divergence.
    """
    geometry = _geometry(metric)
    squares = geometry.squared(*map(geometry.prepare, _measurable(metric, a, b)))
    return squares if squared else _root(squares)


@_compiled("metric", "squared")
def pairwise(
    a: Symmetric, b: Symmetric | None = None, metric: str = "airm", *, squared: bool = False
) -> Float[Array, "... n m"]:
    """The distances from each of `a` (..., n, d, d) to each of `b`, or of `a` itself."""
    stacks = _stacks(_measurable(metric, a) if b is None else _measurable(metric, a, b))
    geometry = _geometry(metric)

    def table(*stacks: Array) -> Array:
        prepared = map(geometry.prepare, stacks)
        if isinstance(geometry, flat.Flat) and all(isinstance(x.shape[0], int) for x in stacks):
            return tiles.euclidean(*prepared)
        squares = distance_table(metric, partial(tiles.table, geometry.squared), *prepared)
        return jnp.triu(squares, 1) + jnp.triu(squares, 1).T if b is None else squares

    signature = "(n,d,d)->(n,n)" if len(stacks) == 1 else "(n,d,d),(m,d,d)->(n,m)"
    squares = jnp.vectorize(table, signature=signature)(*stacks)
    return squares if squared else _root(squares)


@_compiled("metric", core=3)
def mean(
    x: Symmetric, weights: Float[ArrayLike, "... n"] | None = None, metric: str = "airm"
) -> Float[Array, "... d d"]:
    """The matrix with the least weighted sum of squared distances to `x` (..., n, d, d).

    Weights are not negative, and need not sum to one. A matrix of weight 0 is left out, even if
    it is singular or NaN. Iterations run to the precision of `x`.
    """
    (stack,) = _stacks(_matrices(x))
    count = stack.shape[-3]
    weights = jnp.asarray(jnp.ones(count) if weights is None else weights, stack.dtype)
    if weights.shape[-1:] != (count,):
        raise ValueError(f"weights of shape {weights.shape} do not fit {count} matrices")
    centre = jnp.vectorize(_geometry(metric).mean, signature="(n,d,d),(n)->(d,d)")
    valid = nonsingular(stack)
    stack = jnp.where(valid[..., None, None], stack, jnp.eye(stack.shape[-1], dtype=stack.dtype))
    result = centre(stack, weights / weights.sum(-1, keepdims=True))
    return _nan_unless(jnp.all(valid | (weights == 0), -1), sym(result))


@_compiled("metric")
def geodesic(
    a: Symmetric, b: Symmetric, t: Float[ArrayLike, "..."], metric: str = "airm"
) -> Float[Array, "... d d"]:
    """The point at `t` on the shortest path from `a` (t = 0) to `b` (t = 1)."""
    a, b = _points(a, b)
    return sym(_riemannian(metric).geodesic(a, b, jnp.asarray(t, a.dtype)[..., None, None]))


@_compiled("metric")
def log_map(x: Symmetric, base: Symmetric, metric: str = "airm") -> Float[Array, "... d d"]:
    """The velocity at `base` of the geodesic that reaches `x` at t = 1."""
    return sym(_riemannian(metric).log_map(*_points(x, base)))


@_compiled("metric")
def exp_map(v: Symmetric, base: Symmetric, metric: str = "airm") -> Float[Array, "... d d"]:
    """The point that the geodesic from `base` with velocity `v` reaches at t = 1."""
    return sym(_riemannian(metric).exp_map(*_alike(*_matrices(v), *_points(base))))


@_compiled("metric")
def transport(
    v: Symmetric, a: Symmetric, b: Symmetric, metric: str = "airm"
) -> Float[Array, "... d d"]:
    """The tangent vector `v` at `a`, carried in parallel along the geodesic to `b`."""
    return sym(_riemannian(metric).transport(*_alike(*_matrices(v), *_points(a, b))))


@_compiled("metric")
def tangent_features(x: Symmetric, base: Symmetric, metric: str = "airm") -> Float[Array, "... k"]:
    """`log_map` as vectors with the metric's inner product, so their length is the distance.

    There are d(d + 1)/2 features, or d² for "wasserstein".
    """
    return _riemannian(metric).tangent_features(*_points(x, base))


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
    return _alike(*(sym(dense(x)) for x in arguments))


def _alike(*arrays: Array) -> list[Array]:
    if len({x.shape[-1] for x in arrays}) > 1:
        raise ValueError(f"the matrices differ in width: shapes {[x.shape for x in arrays]}")
    return [x.astype(jnp.result_type(*arrays)) for x in arrays]


def _points(*arguments: Symmetric) -> list[Array]:
    """`_matrices`, with NaN in place of each one that is not a point of the manifold."""
    own = [sym(dense(x)) for x in arguments]  # Each is judged at its own precision.
    return _alike(*(_nan_unless(nonsingular(x), x) for x in own))


def _measurable(metric: str, *arguments: Symmetric) -> list[Array]:
    """Only the Bures-Wasserstein distance extends to singular matrices."""
    return (_matrices if metric == "wasserstein" else _points)(*arguments)


def nonsingular(x: Array) -> Bool[Array, "..."]:
    """Whether X is positive definite by more than rounding, whatever the units of its features.

    Rounding moves a zero eigenvalue to either side of zero. Without a margin, some singular
    matrices would give NaN, and others a number that depends on the rounding alone.
    """
    return definite(x, _MARGIN * jnp.finfo(x.dtype).eps * diagonal(x))


def _nan_unless(valid: Bool[Array, "..."], x: Array) -> Array:
    return x * jnp.where(valid, 1, jnp.nan).astype(x.dtype)[..., None, None]


def _stacks(stacks: list[Array]) -> list[Array]:
    for x in stacks:
        if x.ndim < 3 or x.shape[-3] == 0:
            raise ValueError(f"expected one or more matrices (..., n, d, d), got shape {x.shape}")
    return stacks


def _root(squares: Array) -> Array:
    """The square root, with a zero gradient where the distance is zero."""
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))
