"""Products of the form AXAᵀ. They are symmetric, so a kernel can skip a part of the work."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax._kernels import in_lanes, with_kernel
from spdjax.linalg.factorisations import Matrix
from spdjax.linalg.products import matmul, sym


def sandwich(a: Matrix, x: Matrix) -> Matrix:
    """AXAᵀ, for a symmetric X."""
    if in_lanes("sandwich", jnp.broadcast_shapes(a.shape, x.shape)):
        return _batched_sandwich(*jnp.broadcast_arrays(a, x))
    return _sandwich(a, x)


def recompose(u: Float[Array, "... d k"], values: Float[Array, "... k"]) -> Matrix:
    """U diag(values) Uᵀ."""
    return _recompose(u.mT, values)


def reweigh(u: Matrix, weights: Matrix, e: Matrix) -> Matrix:
    """U (weights ∘ UᵀEU) Uᵀ, for symmetric weights and the symmetric part of E."""
    return _reweigh(*jnp.broadcast_arrays(u.mT, weights, e))


def _sandwich(a: Matrix, x: Matrix) -> Matrix:
    # In this order, one A and a stack of X make two large products instead of many small ones.
    return matmul(matmul(x, a.mT).mT, a.mT)


_batched_sandwich = with_kernel(_sandwich)


@with_kernel
def _recompose(rows: Array, values: Array) -> Matrix:
    return matmul(rows.mT * values[..., None, :], rows)


@with_kernel
def _reweigh(rows: Matrix, weights: Matrix, e: Matrix) -> Matrix:
    inner = matmul(matmul(rows, sym(e)), rows.mT)
    return matmul(matmul(rows.mT, weights * inner), rows)
