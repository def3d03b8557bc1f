"""The Stein divergence, logdet((A + B)/2) − logdet(AB)/2, whose square root is a distance."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax.geometry.fixed_point import limit
from spdjax.linalg import matmul
from spdjax.linalg.factorisations import cholesky, inverse
from spdjax.linalg.products import Matrix, average, diagonal, sandwich

Prepared = tuple[Matrix, Float[Array, "... d"]]


def prepare(x: Matrix) -> Prepared:
    """What a divergence needs of each matrix: X, and the diagonal of its Cholesky factor."""
    return x, diagonal(cholesky(x))


def squared(a: Prepared, b: Prepared) -> Float[Array, "..."]:
    middle = diagonal(cholesky((a[0] + b[0]) / 2))
    divergence = jnp.log(middle / a[1] * (middle / b[1])).sum(-1)
    # This raises to zero what rounding made negative. Unlike a maximum, it keeps the derivatives.
    return divergence - lax.stop_gradient(jnp.minimum(divergence, 0))


def mean(x: Float[Array, "n d d"], weights: Float[Array, " n"]) -> Matrix:
    return limit(_step, 1)(x, weights)


def _step(mean: Matrix, x: Array, weights: Array) -> Matrix:
    """Whiten M to I, and let P = Σ w (I + X)⁻¹. The mean has P = I/2, so move to P⁻¹ − I."""
    root = cholesky(mean)
    identity = jnp.eye(len(mean), dtype=x.dtype)
    pull = average(_invert(identity + sandwich(inverse(root), x)), weights)
    return sandwich(root, _invert(pull) - identity)


def _invert(x: Matrix) -> Matrix:
    half = inverse(cholesky(x))
    return matmul(half.mT, half)
