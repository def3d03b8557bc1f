"""The BiMap layer's product WᵀXW, and its derivative WᵀdX W + 2·sym(dWᵀXW)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from spdjax.linalg.forms import Factored, Symmetric, standard, width
from spdjax.linalg.products import floating, gram, matmul, sym


def congruence(x: Symmetric, w: Float[ArrayLike, "... d k"]) -> Float[Array, "... k k"]:
    """WᵀXW, for any W. The d × d matrix of a `Factored` X is never formed."""
    x, w = standard(x), floating(w)
    if width(x) != w.shape[-2]:
        raise ValueError(f"a weight of shape {w.shape} does not fit matrices of width {width(x)}")
    if isinstance(x, Factored):
        # As a product, its gradient sums over the batch more quickly than a broadcast's does.
        shifted = jnp.einsum("...,...ij->...ij", x.shift, gram(w), precision="highest")
        return gram(matmul(x.factor, w)) + shifted
    return _congruence(x, w)


@jax.custom_jvp
def _congruence(x: Array, w: Array) -> Array:
    return matmul(w.mT, matmul(x, w))


@_congruence.defjvp
def _congruence_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """X is symmetric, so XW gives the derivative in W with no second pass over X."""
    (x, w), (dx, dw) = primals, tangents
    xw = matmul(x, w)
    return matmul(w.mT, xw), matmul(w.mT, matmul(dx, w)) + 2 * sym(matmul(dw.mT, xw))
