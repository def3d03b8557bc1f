"""The affine-invariant metric: d(A, B) = ‖log(A^-½ B A^-½)‖.

Any square root of the base serves to whiten by it, and Cholesky's is the cheapest.
"""

import jax.numpy as jnp
from jax import lax
from jax.scipy.sparse.linalg import cg
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float

from spdjax._rules import with_rule
from spdjax.geometry.fixed_point import Equation, limit
from spdjax.geometry.matrix_functions import expm, logm, powm, sqrtm
from spdjax.linalg import matmul, sym, vech
from spdjax.linalg.derivatives import differential, spectrum_for
from spdjax.linalg.factorisations import cholesky, eigenvalues, inverse
from spdjax.linalg.functions import LOG
from spdjax.linalg.products import Matrix, average, sandwich
from spdjax.linalg.spectrum import Scalar, Spectrum

_MOST_ROUNDS = 100  # This limits the conjugate gradients.


def _positive(values: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """The eigenvalues of an SPD matrix, with those that rounding lost made positive again."""
    least = jnp.finfo(values.dtype).eps * values.max(-1, keepdims=True)
    return jnp.where(values > 0, values, least)


def _gradient_slope(a: Array, b: Array, _: Array) -> Array:
    high, low = jnp.maximum(a, b), jnp.minimum(a, b)
    return 2 * (LOG.slope(a, b, -jnp.inf) - jnp.log(low) / low) / high


# The gradient of ‖log X‖² is the matrix function 2·log(X)·X⁻¹.
_GRADIENT = Scalar(lambda x, _: 2 * jnp.log(x) / x, _gradient_slope, _positive)
_LOG = LOG._replace(repair=_positive)


def prepare(x: Matrix) -> tuple[Matrix, Matrix]:
    """What a distance needs of each matrix: L⁻¹, where X = LLᵀ, and X itself."""
    return inverse(cholesky(x)), x


def squared(a: tuple[Matrix, Matrix], b: tuple[Matrix, Matrix]) -> Float[Array, "..."]:
    """The squared distance ‖log(L⁻¹ B L⁻ᵀ)‖², where A = LLᵀ."""
    return squared_log_norm(sandwich(a[0], b[1]))


def squared_log_norm(x: Matrix) -> Float[Array, "..."]:
    """‖log X‖², from the eigenvalues alone. Only its derivatives need the eigenvectors."""

    def rule(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple[Array, Array]:
        (x,), (dx,) = primals, tangents
        gradient = differential(_GRADIENT, x, 0, spectrum_for(_GRADIENT, x))
        return squared_log_norm(x), jnp.sum(gradient * dx, (-2, -1))

    return with_rule(lambda x: jnp.sum(jnp.log(_positive(eigenvalues(x))) ** 2, -1), rule)(x)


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
    return limit(_newton_step, 2, _equation)(x, weights)


def _newton_step(mean: Matrix, x: Array, weights: Array) -> Matrix:
    """The gradient's eigendecompositions give the Hessian too, so a few steps reach the mean."""
    root = cholesky(mean)
    spectrum = spectrum_for(_LOG, sandwich(inverse(root), x))
    rows = spectrum.vectors.mT
    descent = _summed(rows, (weights[:, None] * jnp.log(spectrum.values))[..., None] * rows)
    # Later steps correct this one, so it is solved in single precision, and only roughly while the
    # mean is still far away.
    finest = max(jnp.finfo(x.dtype).eps ** 0.5, 1e-5)
    tolerance = jnp.clip(jnp.abs(descent).max() / 10, finest, 0.03)
    step = _solve_hessian(spectrum, weights, descent, tolerance, jnp.float32)
    return sandwich(root, expm(step))


def _equation(mean: Matrix, x: Array, weights: Array) -> Equation:
    """At the mean, the logarithms of the whitened matrices average to zero."""
    root = cholesky(mean)
    spectrum = spectrum_for(_LOG, sandwich(inverse(root), x))

    def residual(mean: Matrix, x: Array, weights: Array) -> Matrix:
        white = sandwich(inverse(cholesky(mean)), x)
        return -average(differential(_LOG, white, -jnp.inf, spectrum), weights)

    def solve(b: Matrix) -> Matrix:
        return _solve_hessian(spectrum, weights, b, 32 * jnp.finfo(x.dtype).eps, x.dtype)

    return Equation(
        residual, lambda _, b: sandwich(root, solve(b)), lambda _, b: solve(sandwich(root.T, b))
    )


def _solve_hessian(
    spectrum: Spectrum, weights: Array, b: Matrix, tolerance: ArrayLike, dtype: DTypeLike
) -> Matrix:
    """H⁻¹b, for the Hessian H of half the squared distances from I to matrices of this spectrum."""
    logs = jnp.log(spectrum.values)
    half_gap = (logs[:, :, None] - logs[:, None, :]).astype(dtype) / 2
    curvature = jnp.where(half_gap == 0, 1, half_gap / jnp.tanh(half_gap))
    curvature *= weights.astype(dtype)[:, None, None]
    rows = spectrum.vectors.mT.astype(dtype)

    def hessian(e: Matrix) -> Matrix:
        """The sum of U (curvature ∘ UᵀEU) Uᵀ over the matrices."""
        size = jnp.abs(e).max() + jnp.finfo(e.dtype).tiny
        inner = matmul(matmul(rows, sym(e / size).astype(dtype)), rows.mT)
        return size * sym(_summed(rows, matmul(curvature * inner, rows)))

    size = jnp.abs(b).max() + jnp.finfo(b.dtype).tiny  # Unscaled squares could underflow.
    zero = jnp.zeros_like(size)  # In JAX 0.12, the default `atol` fails under `shard_map`.
    unit = sym(b) / size  # H is near the identity, so this is the first guess too.
    return size * cg(hessian, unit, unit, tol=tolerance, atol=zero, maxiter=_MOST_ROUNDS)[0]


def _summed(a: Float[Array, "n d d"], b: Float[Array, "n d d"]) -> Matrix:
    """The sum of AᵀB over two stacks, as one large product."""
    return matmul(lax.collapse(a, 0, 2).T, lax.collapse(b, 0, 2))
