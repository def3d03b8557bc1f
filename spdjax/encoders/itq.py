"""Iterative quantisation (Gong and Lazebnik 2011)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.encoders.algebra import polar, principal_components, random_rotation
from spdjax.encoders.base import Projections, Vectors
from spdjax.encoders.fitting import Fit, Rounds, require_columns, sample
from spdjax.linalg import matmul

ROWS_PER_BIT = 128  # more rows do not improve the rotation


class ITQ(Projections, tag="spdjax/ITQ"):
    """The signs of the principal components, rotated to lie near the corners of a cube."""

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray, x: Vectors, bits: int = 64, *, rounds: int = 50
    ) -> tuple["ITQ", Rounds]:
        """The loss is the mean of (sign(v) − v)², for components v scaled to unit mean square."""
        require_columns(x, bits, needed=bits)
        sample_key, start_key = jax.random.split(key)
        train = sample(sample_key, x)
        directions, scores = principal_components(train.x, bits)
        rotation, loss = _rotate(start_key, scores, bits, rounds)
        return ITQ(train.mean, matmul(directions, rotation)), Rounds(loss)


@partial(jax.jit, static_argnums=(2, 3))
def _rotate(
    key: PRNGKeyArray, scores: Float32[Array, "rows rank"], bits: int, rounds: int
) -> tuple[Float32[Array, "rank bits"], Float32[Array, " rounds"]]:
    scores = scores[: ROWS_PER_BIT * max(bits, 64)]
    size = len(scores) * bits
    v = scores / jnp.sqrt(jnp.square(scores).sum() / size)
    vt = v.T

    def step(rotation: Array, _: None) -> tuple[Array, Array]:
        signs = jnp.where(matmul(v, rotation) >= 0, jnp.float32(1), -1)
        cross = matmul(vt, signs)
        rotation = polar(cross)
        return rotation, 2 - 2 * (cross * rotation).sum() / size

    return lax.scan(step, random_rotation(key, v.shape[1], bits), length=rounds)
