"""The Stiefel manifold of matrices with orthonormal columns, and a step on it.

To descend along a gradient G, the step takes its tangent part R = G − W·sym(WᵀG). The new W is the
Q of the thin QR factorisation of W − lr·R, with signs that make the triangle's diagonal positive.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from spdjax._meshes import auto_sharded, varying_like
from spdjax.linalg.lapack import guarded
from spdjax.linalg.products import add_identity, floating, gram, matmul, sym

_MOST_STEPS = 7  # These take an error of 0.5 down to rounding, even in double precision.
_PROBES = 2
_DRIFT = 16  # A retraction and the probing leave less than this many times √k rounding errors.


def step(w: Float[Array, "... d k"], change: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The point that `w` moves to when an optimiser asks for this change, such as −lr·G."""
    return retract(w, project(w, change))


def contains(w: Float[Array, "d k"]) -> Bool[Array, ""]:
    """Whether the columns are orthonormal, to rounding.

    Forming WᵀW would slow a training step, so this checks that it keeps a few random vectors.
    """
    w, k = lax.stop_gradient(w), w.shape[-1]
    probes = np.random.default_rng(0).normal(size=(_PROBES, k)).astype(w.dtype)
    error = matmul(matmul(w, probes.T).T, w) - probes
    return jnp.abs(error).max() <= _DRIFT * k**0.5 * jnp.finfo(w.dtype).eps


@auto_sharded()
def project(w: Float[Array, "... d k"], g: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The part of `g` that is tangent to the manifold at `w`: G − W·sym(WᵀG)."""
    return g - matmul(w, sym(matmul(w.mT, g)))


@auto_sharded()
def retract(w: Float[Array, "... d k"], step: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The Q of the thin QR of `w + step`, with a positive diagonal in R.

    The smaller the step, the cheaper the method. All three give the same Q, to rounding.
    """
    moved = floating(w) + floating(step)  # LAPACK has no half precision.
    error = add_identity(gram(moved), -1)
    size = jnp.linalg.matrix_norm(error).max()
    route = jnp.where(size < 0.5, size > _settled(error), 2)
    q = lax.switch(route, [_by_one_step, _by_newton, _by_householder], moved, error)
    return q.astype(jnp.result_type(w, step))


def _by_one_step(a: Array, error: Array) -> Array:
    """If AᵀA = I + E, then R⁻¹ = I − Φ(E) + O(E²), with Φ the upper half of E."""
    return a - matmul(a, jnp.triu(error) - error * jnp.eye(error.shape[-1], dtype=a.dtype) / 2)


def _by_newton(a: Array, error: Array) -> Array:
    """Repeat that step on R⁻¹. It uses only products, which wake none of LAPACK's threads."""

    def refine(inverse: Array, _: Array) -> tuple[Array, Array]:
        rest = add_identity(matmul(inverse.mT, inverse + matmul(error, inverse)), -1)
        return _by_one_step(inverse, rest), jnp.linalg.matrix_norm(rest).max() > _settled(error)

    def turn(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return lax.cond(state[1], refine, lambda *same: same, *state)

    first = _by_one_step(jnp.eye(a.shape[-1], dtype=a.dtype), error)
    unsettled = varying_like(jnp.array(True), a)
    return matmul(a, lax.fori_loop(0, _MOST_STEPS, turn, (first, unsettled))[0])


def _settled(error: Array) -> float:
    """The size of an error that one more step takes down to rounding."""
    return float(jnp.finfo(error.dtype).eps) ** 0.5


@guarded
def _by_householder(a: Array, _: Array) -> Array:
    q, r = jnp.linalg.qr(a)
    return jnp.where(jnp.diagonal(r, axis1=-2, axis2=-1)[..., None, :] < 0, -q, q)
