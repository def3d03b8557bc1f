"""Maps on the Stiefel manifold of matrices with orthonormal columns."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax.linalg.products import matmul, sym


def project(w: Float[Array, "... d k"], g: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The part of `g` that is tangent to the manifold at `w`."""
    return g - matmul(w, sym(matmul(w.mT, g)))


def retract(w: Float[Array, "... d k"], step: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The Q of the thin QR of `w + step`, with a positive diagonal in R."""
    q, r = jnp.linalg.qr(w + step)
    return jnp.where(jnp.diagonal(r, axis1=-2, axis2=-1)[..., None, :] < 0, -q, q)
