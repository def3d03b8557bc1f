"""Symmetric matrices that carry what is known of them, so that later steps can skip work."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from spdjax.linalg.factorisations import definite
from spdjax.linalg.products import add_identity, diagonal, floating, gram, square


class Factored(NamedTuple):
    """FᵀF + shift·I, the form of a set's covariance. The d × d matrix need never exist.

    The shift is one number for each matrix, or one for all.
    """

    factor: Float[Any, "... n d"]
    shift: Float[Any, "..."]


class Bounded(NamedTuple):
    """Matrices, with a proven lower bound on the eigenvalues of each, or one bound for all."""

    matrix: Float[Any, "... d d"]
    floor: Float[Any, "..."]


Symmetric = Float[ArrayLike, "... d d"] | Factored | Bounded


def standard(x: Symmetric) -> Float[Array, "... d d"] | Factored:
    """A floating-point array, or a `Factored` of one type with a shift for each matrix."""
    if not isinstance(x, Factored):
        return square(x.matrix if isinstance(x, Bounded) else x)
    factor = floating(x.factor)
    if factor.ndim < 2:
        raise ValueError(f"expected a factor (..., n, d), got shape {factor.shape}")
    shift = jnp.asarray(x.shift, factor.dtype)
    return Factored(factor, _for_each(shift, factor, "shift"))


def width(x: Symmetric) -> int:
    """The d of d × d matrices."""
    return jax.tree.leaves(standard(x))[0].shape[-1]


def dtype(x: Symmetric) -> jnp.dtype:
    """The floating-point type that the matrices are computed in."""
    return jax.tree.leaves(standard(x))[0].dtype


def dense(x: Symmetric) -> Float[Array, "... d d"]:
    """The matrices as a plain array."""
    x = standard(x)
    return add_identity(gram(x.factor), x.shift) if isinstance(x, Factored) else x


def trace(x: Symmetric) -> Float[Array, "..."]:
    """The sum of the eigenvalues."""
    x = standard(x)
    if isinstance(x, Factored):
        return jnp.sum(x.factor**2, (-2, -1)) + width(x) * x.shift
    return diagonal(x).sum(-1)


def at_least(x: Symmetric, eps: ArrayLike) -> Bool[Array, "..."]:
    """Whether X ⪰ eps·I is proven: by the bound that `x` carries, or else by a Cholesky."""
    if isinstance(x, Bounded):
        return _for_each(jnp.asarray(x.floor), dense(x), "floor") >= eps
    x = standard(x)
    if isinstance(x, Factored):
        return x.shift >= eps
    return definite(x, jnp.asarray(eps, x.dtype)[..., None])


def _for_each(values: Array, matrices: Array, name: str) -> Float[Array, "..."]:
    """One value for each matrix, from values that broadcast to their batch."""
    batch = matrices.shape[:-2]
    if values.shape == batch:
        return values
    try:
        return jnp.zeros_like(matrices[..., 0, 0], values.dtype) + jnp.broadcast_to(values, batch)
    except ValueError:
        raise ValueError(f"a {name} of shape {values.shape} does not fit a batch {batch}") from None
