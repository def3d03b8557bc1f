"""Maps on the Stiefel manifold of matrices with orthonormal columns."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax.linalg.lapack import guarded
from spdjax.linalg.products import add_identity, matmul, sym


def project(w: Float[Array, "... d k"], g: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The part of `g` that is tangent to the manifold at `w`."""
    return g - matmul(w, sym(matmul(w.mT, g)))


def retract(w: Float[Array, "... d k"], step: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The Q of the thin QR of `w + step`, with a positive diagonal in R."""
    moved = w + step
    gram = matmul(moved.mT, moved)
    well_conditioned = jnp.linalg.matrix_norm(add_identity(gram, -1)).max() < 0.5
    return lax.cond(well_conditioned, _by_cholesky, _by_householder, moved, gram)


@guarded
def _by_cholesky(a: Array, gram: Array) -> Array:
    lower = lax.linalg.cholesky(gram.mT, symmetrize_input=False)
    return lax.linalg.triangular_solve(lower, a, left_side=False, lower=True, transpose_a=True)


@guarded
def _by_householder(a: Array, _: Array) -> Array:
    q, r = jnp.linalg.qr(a)
    return jnp.where(jnp.diagonal(r, axis1=-2, axis2=-1)[..., None, :] < 0, -q, q)
