"""Batched factorisations. On a CPU, many small matrices go to `lanes`, and the rest to LAPACK."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax.linalg import lanes
from spdjax.linalg.lapack import CORES, guarded
from spdjax.linalg.products import add_identity, sym

Matrix = Float[Array, "... d d"]

_FEWEST = 8  # fewer are not worth loading the kernels
_WIDTH_PER_CALL = 32  # 16 matrices in lanes cost about a LAPACK call for each 32 of their width


def in_lanes(count: int, d: int, widest: int) -> bool:
    """Whether lanes beat LAPACK on `count` matrices. Beyond `widest`, they outgrow the cache."""
    if not lanes.available() or count < _FEWEST or not 1 < d <= widest:
        return False
    return -(-count // (lanes.WIDTH * CORES)) * d <= _WIDTH_PER_CALL * -(-count // CORES)


def _with_kernel(widest: int, spread: bool = False) -> Callable[..., Callable[..., Any]]:
    """`guarded`, with the kernel of the function's own name where that is quicker."""

    def decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
        def kernel(*xs: Array) -> Any:
            count, d = math.prod(xs[0].shape[:-2]), xs[0].shape[-1]
            if not in_lanes(count, d, widest):
                return None
            outputs, tree = jax.tree.flatten(jax.eval_shape(fn, *xs))
            name, parts = f"kernels:{fn.__name__.lstrip('_')}", -(-count // lanes.WIDTH)
            shapes = [y.shape for y in outputs]
            return tree.unflatten(lanes.call(name, list(xs), shapes, parts, count, d))

        return guarded(fn, spread, kernel)

    return decorate


def eigh(x: Matrix) -> tuple[Float[Array, "... d"], Matrix]:
    """The ascending eigenvalues, and the eigenvectors, of the symmetric part of `x`."""
    values, rows = _eigh(x)
    return values, rows.mT


@_with_kernel(widest=256, spread=True)
def _eigh(x: Matrix) -> tuple[Float[Array, "... d"], Matrix]:
    vectors, values = lax.linalg.eigh(sym(x), symmetrize_input=False)
    return values, vectors.mT


@_with_kernel(widest=256)
def tridiagonal(x: Matrix) -> tuple[Float[Array, "... d"], Float[Array, "... d-1"]]:
    """The diagonal and subdiagonal of a tridiagonal matrix with the eigenvalues of `x`."""
    return lax.linalg.tridiagonal(x.mT)[1:3]


@_with_kernel(widest=128)
def cholesky(x: Matrix) -> Matrix:
    """The lower-triangular L with LLᵀ = X for a symmetric X, or NaN if X is not definite."""
    return lax.linalg.cholesky(x.mT, symmetrize_input=False)  # LAPACK's layout: no copy


@_with_kernel(widest=512)
def last_pivot(x: Matrix, shift: Float[Array, "... 1 1"]) -> Float[Array, "..."]:
    """The last entry of the Cholesky factor of X − shift·I: NaN unless that is definite."""
    shifted = add_identity(x, -shift[..., 0, 0])
    return lax.linalg.cholesky(shifted.mT, symmetrize_input=False)[..., -1, -1]


@_with_kernel(widest=128)
def inverse(lower: Matrix) -> Matrix:
    """The inverse of a lower-triangular matrix."""
    identity = jnp.broadcast_to(jnp.eye(lower.shape[-1], dtype=lower.dtype), lower.shape)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)
