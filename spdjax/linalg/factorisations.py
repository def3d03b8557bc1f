"""Factorisations of batches of matrices. On a CPU, a kernel or LAPACK computes each of them."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from spdjax._kernels import with_kernel
from spdjax._rules import Function
from spdjax.linalg.lapack import one_at_a_time
from spdjax.linalg.products import Matrix, matmul, sym


def _factorisation(fn: Function) -> Function:
    return with_kernel(fn, fallback=one_at_a_time(fn))


def eigenpairs(x: Matrix) -> tuple[Float[Array, "... d"], Matrix]:
    """The eigenvalues, in no order, and the eigenvectors of the symmetric part of `x`."""
    values, rows = _eigh(x)
    return values, rows.mT


def eigh(x: Matrix) -> tuple[Float[Array, "... d"], Matrix]:
    """`eigenpairs`, in ascending order."""
    values, vectors = eigenpairs(x)
    return jnp.sort(values), jnp.take_along_axis(vectors, jnp.argsort(values)[..., None, :], -1)


@_factorisation
def _eigh(x: Matrix) -> tuple[Float[Array, "... d"], Matrix]:
    vectors, values = lax.linalg.eigh(sym(x), symmetrize_input=False)
    return values, vectors.mT


@with_kernel
def eigenvalues(x: Matrix) -> Float[Array, "... d"]:
    """The eigenvalues of a symmetric `x`, in no order. Only its kernel skips the eigenvectors."""
    return _eigh(x)[0]


@_factorisation
def cholesky(x: Matrix) -> Matrix:
    """The lower-triangular L with LLᵀ = X for a symmetric X, or NaN if X is not definite."""
    return lax.linalg.cholesky(x.mT, symmetrize_input=False)  # LAPACK reads Xᵀ with no copy.


@jax.jit  # This hides the NaN of a failed factorisation from `jax.debug_nans`.
def definite(x: Matrix, shift: Float[ArrayLike, "... #d"]) -> Bool[Array, "..."]:
    """Whether X − diag(shift) is positive definite."""
    x, shift = lax.stop_gradient((x, shift))
    return jnp.isfinite(last_pivot(x, (jnp.zeros_like(x[..., 0]) + shift)[..., None, :]))


@_factorisation
def last_pivot(x: Matrix, shift: Float[Array, "... 1 d"]) -> Float[Array, "..."]:
    """The last entry of the Cholesky factor of X − diag(shift), or NaN if there is none."""
    shifted = x - shift * jnp.eye(x.shape[-1], dtype=x.dtype)
    return lax.linalg.cholesky(shifted.mT, symmetrize_input=False)[..., -1, -1]


@_factorisation
def inverse(lower: Matrix) -> Matrix:
    """The inverse of a lower-triangular matrix."""
    identity = jnp.broadcast_to(jnp.eye(lower.shape[-1], dtype=lower.dtype), lower.shape)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


def rotation(x: Matrix) -> Matrix:
    """The orthogonal matrix nearest to X = UΣVᵀ, which is UVᵀ."""
    left, right = _singular_vectors(x)
    return matmul(left.mT, right)


@_factorisation
def _singular_vectors(x: Matrix) -> tuple[Matrix, Matrix]:
    u, _, vt = jnp.linalg.svd(x)
    return u.mT, vt
