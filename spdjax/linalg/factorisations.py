"""Batched factorisations. On a CPU, many small matrices go to `lanes`, and the rest to LAPACK."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from spdjax._kernels import with_kernel
from spdjax._rules import Function
from spdjax.linalg.lapack import singly
from spdjax.linalg.products import matmul, sym

Matrix = Float[Array, "... d d"]

WIDEST_EIGH = 256


def _with_kernel(widest: int, spread: bool = False) -> Callable[[Function], Function]:
    return lambda fn: with_kernel(fn, widest, singly(fn, spread))


def eigh(x: Matrix) -> tuple[Float[Array, "... d"], Matrix]:
    """The ascending eigenvalues, and the eigenvectors, of the symmetric part of `x`."""
    values, rows = _eigh(x)
    return values, rows.mT


@_with_kernel(widest=WIDEST_EIGH, spread=True)
def _eigh(x: Matrix) -> tuple[Float[Array, "... d"], Matrix]:
    vectors, values = lax.linalg.eigh(sym(x), symmetrize_input=False)
    return values, vectors.mT


@_with_kernel(widest=WIDEST_EIGH)
def tridiagonal(x: Matrix) -> tuple[Float[Array, "... d"], Float[Array, "... d-1"]]:
    """The diagonal and subdiagonal of a tridiagonal matrix with the eigenvalues of `x`."""
    return lax.linalg.tridiagonal(x.mT)[1:3]


@_with_kernel(widest=128)
def cholesky(x: Matrix) -> Matrix:
    """The lower-triangular L with LLᵀ = X for a symmetric X, or NaN if X is not definite."""
    return lax.linalg.cholesky(x.mT, symmetrize_input=False)  # LAPACK's layout: no copy


@jax.jit  # so that `jax.debug_nans` does not see the NaN of a failed factorisation
def definite(x: Matrix, shift: Float[ArrayLike, "... #d"]) -> Bool[Array, "..."]:
    """Whether X − diag(shift) is positive definite."""
    x, shift = lax.stop_gradient((x, shift))
    return jnp.isfinite(last_pivot(x, (jnp.zeros_like(x[..., 0]) + shift)[..., None, :]))


@_with_kernel(widest=512)
def last_pivot(x: Matrix, shift: Float[Array, "... 1 d"]) -> Float[Array, "..."]:
    """The last entry of the Cholesky factor of X − diag(shift): NaN unless that is definite."""
    shifted = x - shift * jnp.eye(x.shape[-1], dtype=x.dtype)
    return lax.linalg.cholesky(shifted.mT, symmetrize_input=False)[..., -1, -1]


@_with_kernel(widest=128)
def inverse(lower: Matrix) -> Matrix:
    """The inverse of a lower-triangular matrix."""
    identity = jnp.broadcast_to(jnp.eye(lower.shape[-1], dtype=lower.dtype), lower.shape)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


@_with_kernel(widest=64)
def rotation(x: Matrix) -> Matrix:
    """The orthogonal matrix nearest to `x`."""
    u, _, vt = jnp.linalg.svd(x)
    return matmul(u, vt)
