"""Symmetric matrices that carry what is known of them, so that later steps can skip work."""

from typing import Any, NamedTuple, overload

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from spdjax.linalg.factorisations import definite
from spdjax.linalg.products import add_identity, diagonal, gram, matmul, square, sym


class Factored(NamedTuple):
    """FᵀF + shift·I, the form of a set's covariance. The d × d matrix need never exist."""

    factor: Float[Any, "... n d"]
    shift: Float[Any, "..."]


class Bounded(NamedTuple):
    """Matrices, each with a proven lower bound on its eigenvalues."""

    matrix: Float[Any, "... d d"]
    floor: Float[Any, "..."]


Symmetric = Float[ArrayLike, "... d d"] | Factored | Bounded


def width(x: Symmetric) -> int:
    """The d of d × d matrices."""
    return (x.factor if isinstance(x, Factored) else dense(x)).shape[-1]


def dtype(x: Symmetric) -> jnp.dtype:
    """The floating-point type that the matrices are computed in."""
    return (x.factor if isinstance(x, Factored) else dense(x)).dtype


def dense(x: Symmetric) -> Float[Array, "... d d"]:
    """The matrices as a plain array."""
    if isinstance(x, Factored):
        return add_identity(gram(x.factor), x.shift)
    return square(x.matrix if isinstance(x, Bounded) else x)


def trace(x: Symmetric) -> Float[Array, "..."]:
    """The sum of the eigenvalues."""
    if isinstance(x, Factored):
        return jnp.sum(x.factor**2, (-2, -1)) + width(x) * x.shift
    return diagonal(dense(x)).sum(-1)


@overload
def congruence(x: Factored, w: Array) -> Factored: ...
@overload
def congruence(x: ArrayLike | Bounded, w: Array) -> Array: ...
def congruence(x: Symmetric, w: Float[Array, "... d k"]) -> Float[Array, "... k k"] | Factored:
    """WᵀXW. A `Factored` X stays factored, for which W must have orthonormal columns."""
    if width(x) != w.shape[-2]:
        raise ValueError(f"a weight of shape {w.shape} does not fit matrices of width {width(x)}")
    if isinstance(x, Factored):
        return Factored(matmul(x.factor, w), x.shift)
    return _congruence(dense(x), w)


def at_least(x: Symmetric, eps: ArrayLike) -> Bool[Array, "..."]:
    """Whether X ⪰ eps·I is proven: by the bound that `x` carries, or else by a Cholesky."""
    if isinstance(x, Factored):
        return x.shift >= eps
    if isinstance(x, Bounded):
        return x.floor >= eps
    return definite(dense(x), jnp.asarray(eps, dtype(x))[..., None])


@jax.custom_jvp
def _congruence(x: Array, w: Array) -> Array:
    return matmul(w.mT, _times(x, w))


@_congruence.defjvp
def _congruence_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """X is symmetric, so XW gives the derivative in W with no second pass over X."""
    (x, w), (dx, dw) = primals, tangents
    xw = _times(x, w)
    return matmul(w.mT, xw), matmul(w.mT, matmul(dx, w)) + 2 * sym(matmul(dw.mT, xw))


def _times(x: Array, w: Array) -> Array:
    """XW. A large product is quicker if its rows fill whole vector registers."""
    k = w.shape[-1]
    spare = -k % 16 if k > 48 else 0
    return matmul(x, jnp.pad(w, [(0, 0)] * (w.ndim - 1) + [(0, spare)]))[..., :k]
