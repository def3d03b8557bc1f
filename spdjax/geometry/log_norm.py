"""‖log X‖², which is the squared affine-invariant distance from the identity to X.

Its value needs only the eigenvalues. The eigenvectors are found only if it is differentiated.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax._rules import with_rule
from spdjax.linalg.derivatives import differential, spectrum_for
from spdjax.linalg.factorisations import eigenvalues
from spdjax.linalg.functions import LOG
from spdjax.linalg.products import Matrix
from spdjax.linalg.spectrum import Scalar


def squared_log_norm(x: Matrix) -> Float[Array, "..."]:
    """The sum of the squared logarithms of the eigenvalues."""
    return with_rule(_value, _rule)(x)


def positive(values: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """The eigenvalues of an SPD matrix, with those that rounding lost made positive again."""
    least = jnp.finfo(values.dtype).eps * values.max(-1, keepdims=True)
    return jnp.where(values > 0, values, least)


def _value(x: Matrix) -> Float[Array, "..."]:
    return jnp.sum(jnp.log(positive(eigenvalues(x))) ** 2, -1)


def _rule(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple[Array, Array]:
    (x,), (dx,) = primals, tangents
    gradient = differential(_GRADIENT, x, 0, spectrum_for(_GRADIENT, x))
    return squared_log_norm(x), jnp.sum(gradient * dx, (-2, -1))


# The gradient is the matrix function 2·log(X)·X⁻¹.
_GRADIENT = Scalar(
    lambda x, _: 2 * jnp.log(x) / x,
    lambda a, b, _: 2 * (LOG.slope(a, b, -jnp.inf) - jnp.log(b) / b) / a,
    positive,
)
