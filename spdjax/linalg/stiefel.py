"""Maps on the Stiefel manifold of matrices with orthonormal columns."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax.linalg.lapack import guarded
from spdjax.linalg.products import add_identity, gram, matmul, sym

_MOST_STEPS = 7  # take an error of 0.5 to rounding in double precision


def project(w: Float[Array, "... d k"], g: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The part of `g` that is tangent to the manifold at `w`."""
    return g - matmul(w, sym(matmul(w.mT, g)))


def retract(w: Float[Array, "... d k"], step: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The Q of the thin QR of `w + step`, with a positive diagonal in R."""
    moved = w + step
    error = add_identity(gram(moved), -1)
    size = jnp.linalg.matrix_norm(error).max()
    route = jnp.where(size < 0.5, size > _settled(error), 2)
    return lax.switch(route, [_by_one_step, _by_newton, _by_householder], moved, error)


def _by_one_step(a: Array, error: Array) -> Array:
    """If AᵀA = I + E, then R⁻¹ = I − Φ(E) + O(E²), with Φ the upper half of E."""
    return a - matmul(a, jnp.triu(error) - error * jnp.eye(error.shape[-1], dtype=a.dtype) / 2)


def _by_newton(a: Array, error: Array) -> Array:
    """Repeat that step on R⁻¹. Products alone wake none of LAPACK's threads."""

    def refine(inverse: Array, _: Array) -> tuple[Array, Array]:
        rest = add_identity(matmul(inverse.mT, inverse + matmul(error, inverse)), -1)
        return _by_one_step(inverse, rest), jnp.linalg.matrix_norm(rest).max() > _settled(error)

    def turn(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return lax.cond(state[1], refine, lambda *same: same, *state)

    first = _by_one_step(jnp.eye(a.shape[-1], dtype=a.dtype), error)
    return matmul(a, lax.fori_loop(0, _MOST_STEPS, turn, (first, jnp.array(True)))[0])


def _settled(error: Array) -> float:
    """The size of an error that one more step takes down to rounding."""
    return float(jnp.finfo(error.dtype).eps) ** 0.5


@guarded
def _by_householder(a: Array, _: Array) -> Array:
    q, r = jnp.linalg.qr(a)
    return jnp.where(jnp.diagonal(r, axis1=-2, axis2=-1)[..., None, :] < 0, -q, q)
