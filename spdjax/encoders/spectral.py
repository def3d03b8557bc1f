"""Spectral hashing (Weiss, Torralba and Fergus 2008)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.encoders.algebra import principal_components
from spdjax.encoders.base import Projections, Vectors
from spdjax.encoders.fitting import Fit, Rounds, sample


class SpectralHashing(Projections, tag="spdjax/SpectralHashing"):
    """The signs of the slowest standing waves in the box that holds the principal components."""

    phases: Float32[Array, " bits"]

    @Fit
    @staticmethod
    def fit(key: PRNGKeyArray, x: Vectors, bits: int = 64) -> tuple["SpectralHashing", Rounds]:
        """The key is used only to draw the training sample."""
        train = sample(key, x)
        weights, phases = _waves(*principal_components(train.x, bits), bits)
        return SpectralHashing(train.mean, weights, phases), Rounds()

    def _response(self, projections: Float32[Array, "rows bits"]) -> Float32[Array, "rows bits"]:
        return jnp.pi / 2 - from_crest(projections + self.phases)  # has the sign of the cosine


def from_crest(angles: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """arccos(cos(angles)). It ranks angles as the cosine does, at a small part of the cost."""
    return abs(angles - 2 * jnp.pi * jnp.round(angles / (2 * jnp.pi)))


@partial(jax.jit, static_argnums=2)
def _waves(
    directions: Float32[Array, "columns rank"], scores: Float32[Array, "rows rank"], bits: int
) -> tuple[Float32[Array, "columns bits"], Float32[Array, " bits"]]:
    low, high = scores.min(0), scores.max(0)
    candidates = jnp.pi * jnp.arange(1, bits + 1, dtype=jnp.float32) / (high - low)[:, None]
    slowest = lax.top_k(-candidates.ravel(), bits)[1]
    frequencies, axes = candidates.ravel()[slowest], slowest // bits
    return directions[:, axes] * frequencies, -frequencies * low[axes]
