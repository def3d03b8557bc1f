"""The two products that a matrix function and its derivative form with the eigenvectors U."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax.linalg import lanes
from spdjax.linalg.dispatch import with_kernel
from spdjax.linalg.factorisations import WIDEST_EIGH, Matrix
from spdjax.linalg.products import matmul, sym


def recompose(u: Float[Array, "... d k"], values: Float[Array, "... k"]) -> Matrix:
    """U diag(values) Uᵀ."""
    square = u.shape[-1] == u.shape[-2]
    return (_quick_recompose if square and lanes.available() else _recompose)(u.mT, values)


def reweigh(u: Matrix, weights: Matrix, e: Matrix) -> Matrix:
    """U (weights ∘ UᵀEU) Uᵀ, for symmetric weights and the symmetric part of E."""
    if not lanes.available():
        return _reweigh(u.mT, weights, e)
    return _quick_reweigh(*jnp.broadcast_arrays(u.mT, weights, e))


def _recompose(rows: Array, values: Array) -> Matrix:
    return matmul(rows.mT * values[..., None, :], rows)


def _reweigh(rows: Matrix, weights: Matrix, e: Matrix) -> Matrix:
    inner = matmul(matmul(rows, sym(e)), rows.mT)
    return matmul(matmul(rows.mT, weights * inner), rows)


_quick_recompose = with_kernel(_recompose, WIDEST_EIGH, _recompose)
_quick_reweigh = with_kernel(_reweigh, WIDEST_EIGH, _reweigh)
