"""The products that the metrics form with Cholesky factors."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax.linalg import matmul
from spdjax.linalg.factorisations import Matrix


def sandwich(a: Matrix, x: Matrix) -> Matrix:
    """AXAᵀ for a symmetric X, in the order that makes one product of a stack of X."""
    return matmul(matmul(x, a.mT).mT, a.mT)


def diagonal(x: Matrix) -> Float[Array, "... d"]:
    return jnp.diagonal(x, axis1=-2, axis2=-1)


def average(x: Float[Array, "n d d"], weights: Float[Array, " n"]) -> Float[Array, "d d"]:
    """The weighted sum of matrices."""
    return jnp.tensordot(weights, x, 1, precision=lax.Precision.HIGHEST)
