"""Products of the form AXAᵀ, which are symmetric, so that a kernel can skip a part of the work."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax._kernels import available, in_lanes, with_kernel
from spdjax.linalg.factorisations import WIDEST_EIGH, Matrix
from spdjax.linalg.products import matmul, sym

_WIDEST_SANDWICH = 96


def sandwich(a: Matrix, x: Matrix) -> Matrix:
    """AXAᵀ for a symmetric X."""
    shape = jnp.broadcast_shapes(a.shape, x.shape)
    if not in_lanes(math.prod(shape[:-2]), shape[-1], _WIDEST_SANDWICH):
        return _sandwich(a, x)  # broadcasting would cost it its large products
    return _quick_sandwich(*jnp.broadcast_arrays(a, x))


def recompose(u: Float[Array, "... d k"], values: Float[Array, "... k"]) -> Matrix:
    """U diag(values) Uᵀ."""
    square = u.shape[-1] == u.shape[-2]
    return (_quick_recompose if square and available() else _recompose)(u.mT, values)


def reweigh(u: Matrix, weights: Matrix, e: Matrix) -> Matrix:
    """U (weights ∘ UᵀEU) Uᵀ, for symmetric weights and the symmetric part of E."""
    if not available():
        return _reweigh(u.mT, weights, e)
    return _quick_reweigh(*jnp.broadcast_arrays(u.mT, weights, e))


def _sandwich(a: Matrix, x: Matrix) -> Matrix:
    return matmul(matmul(x, a.mT).mT, a.mT)  # in this order, a stack of X makes one product


def _recompose(rows: Array, values: Array) -> Matrix:
    return matmul(rows.mT * values[..., None, :], rows)


def _reweigh(rows: Matrix, weights: Matrix, e: Matrix) -> Matrix:
    inner = matmul(matmul(rows, sym(e)), rows.mT)
    return matmul(matmul(rows.mT, weights * inner), rows)


_quick_sandwich = with_kernel(_sandwich, _WIDEST_SANDWICH, _sandwich)
_quick_recompose = with_kernel(_recompose, WIDEST_EIGH, _recompose)
_quick_reweigh = with_kernel(_reweigh, WIDEST_EIGH, _reweigh)
