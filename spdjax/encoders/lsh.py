"""Locality-sensitive hashing by random hyperplanes (Charikar 2002)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from spdjax.encoders.base import Projections, Vectors
from spdjax.encoders.fitting import Fit, Rounds, checked_mean, require_variation


class LSH(Projections, tag="spdjax/LSH"):
    """Random hyperplanes through the mean. Two vectors differ in a bit with chance angle / π."""

    @Fit
    @staticmethod
    def fit(key: PRNGKeyArray, x: Vectors, bits: int = 64) -> tuple["LSH", Rounds]:
        """Only the mean is learned. Given a single row, all the planes pass through it."""
        mean = checked_mean(x, least=1)
        if len(rows := np.asarray(x)) > 1:
            require_variation(rows)
        return LSH(mean, jax.random.normal(key, (len(mean), bits), jnp.float32)), Rounds()
