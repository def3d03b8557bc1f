"""‖log X‖², which is the squared affine-invariant distance from the identity to X.

Its value needs only the eigenvalues. The eigenvectors are found only if it is differentiated.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax._rules import differentiated_as, with_rule
from spdjax.linalg.derivatives import differential, spectrum_for
from spdjax.linalg.factorisations import eigenvalues
from spdjax.linalg.functions import LOG
from spdjax.linalg.products import Matrix
from spdjax.linalg.spectrum import Scalar, Spectrum


def squared_log_norm(x: Matrix) -> Float[Array, "..."]:
    """The sum of the squared logarithms of the eigenvalues."""
    return differentiated_as(
        lambda x: _differentiable(x, spectrum_for(_GRADIENT, x)),
        lambda x: _value(positive(eigenvalues(x))),
    )(x)


def positive(values: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """The eigenvalues of an SPD matrix, with those that rounding lost made positive again."""
    least = jnp.finfo(values.dtype).eps * values.max(-1, keepdims=True)
    return jnp.where(values > 0, values, least)


def _value(values: Float[Array, "... d"]) -> Float[Array, "..."]:
    return jnp.sum(jnp.log(values) ** 2, -1)


# The gradient is the matrix function 2·log(X)·X⁻¹.
_GRADIENT = Scalar(
    lambda x, _: 2 * jnp.log(x) / x,
    lambda a, b, _: 2 * (LOG.slope(a, b, -jnp.inf) - jnp.log(b) / b) / a,
    positive,
)


def _differentiable(x: Matrix, spectrum: Spectrum) -> Array:
    def rule(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        gradient = differential(_GRADIENT, primals[0], 0, primals[1])
        return _differentiable(*primals), jnp.sum(gradient * tangents[0], (-2, -1))

    return with_rule(lambda _, known: _value(known.values), rule)(x, spectrum)
