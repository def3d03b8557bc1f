"""The affine-invariant metric: d(A, B) = ‖log(A^-½ B A^-½)‖.

Any square root of the base serves to whiten by it, and Cholesky's is the cheapest.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float

from spdjax.geometry.fixed_point import settle
from spdjax.geometry.log_norm import log_eigenvalues, squared_log_norm
from spdjax.linalg import expm, logm, matmul, powm, sqrtm, sym, vech
from spdjax.linalg.factorisations import Matrix, cholesky, eigh, inverse
from spdjax.linalg.products import average
from spdjax.linalg.sandwiches import recompose, reweigh, sandwich
from spdjax.linalg.scalars import LOG
from spdjax.linalg.spectrum import Spectrum, derivative


def prepare(x: Matrix) -> tuple[Matrix, Matrix]:
    return inverse(cholesky(x)), x


def squared(a: tuple[Matrix, Matrix], b: tuple[Matrix, Matrix]) -> Float[Array, "..."]:
    return squared_log_norm(sandwich(a[0], b[1]))


def geodesic(a: Matrix, b: Matrix, t: Array) -> Matrix:
    root = cholesky(a)
    return sandwich(root, expm(t * logm(sandwich(inverse(root), b))))


def log_map(x: Matrix, base: Matrix) -> Matrix:
    root = cholesky(base)
    return sandwich(root, logm(sandwich(inverse(root), x)))


def exp_map(v: Matrix, base: Matrix) -> Matrix:
    root = cholesky(base)
    return sandwich(root, expm(sandwich(inverse(root), v)))


def transport(v: Matrix, a: Matrix, b: Matrix) -> Matrix:
    root = cholesky(a)
    whiten = inverse(root)
    return sandwich(matmul(root, matmul(sqrtm(sandwich(whiten, b)), whiten)), v)


def tangent_features(x: Matrix, base: Matrix) -> Float[Array, "... k"]:
    return vech(logm(sandwich(powm(base, -0.5), x)))


def mean(x: Float[Array, "n d d"], weights: Float[Array, " n"]) -> Matrix:
    return settle(_newton_step, 2, x, weights)


def _newton_step(mean: Matrix, x: Array, weights: Array) -> Matrix:
    """The gradient's eigendecompositions give the Hessian too, so a few steps reach the mean."""
    root = cholesky(mean)
    white = sandwich(inverse(root), x)
    values, u = eigh(lax.stop_gradient(white))
    logs = log_eigenvalues(values)
    half_gap = (logs[:, :, None] - logs[:, None, :]) / 2
    curvature = jnp.where(half_gap == 0, 1, half_gap / jnp.tanh(half_gap))

    # Later steps correct this one, so single precision serves the Hessian.
    basis, curvature, shares = (
        lax.stop_gradient(a).astype(jnp.float32) for a in (u, curvature, weights)
    )

    def hessian(e: Matrix) -> Matrix:
        size = lax.stop_gradient(jnp.abs(e).max()) + jnp.finfo(e.dtype).tiny
        return size * average(reweigh(basis, curvature, (e / size).astype(jnp.float32)), shares)

    descent = sym(average(_known_log(white, logs, u), weights))  # `hessian` sees no other part
    distance = lax.stop_gradient(jnp.abs(descent).max())  # far from the mean, a rough step will do
    tolerance = jnp.clip(distance / 10, max(jnp.finfo(x.dtype).eps ** 0.5, 1e-5), 0.03)
    step, _ = cg(hessian, descent, tol=tolerance, maxiter=30)
    return sandwich(root, expm(step))


@jax.custom_vjp
def _known_log(x: Matrix, logs: Float[Array, "... d"], u: Matrix) -> Matrix:
    """`logm(x)`, from a decomposition that is at hand."""
    return recompose(u, logs)


_known_log.defvjp(
    lambda x, logs, u: (recompose(u, logs), Spectrum(jnp.exp(logs), u)),
    lambda spectrum, g: (derivative(LOG, spectrum, -jnp.inf, g), None, None),
)
