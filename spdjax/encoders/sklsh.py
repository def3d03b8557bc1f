"""Shift-invariant kernel hashing (Raginsky and Lazebnik 2009)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.encoders.base import Centred, Projections, Vectors
from spdjax.encoders.fitting import Fit, Rounds, sample
from spdjax.encoders.spectral import from_crest
from spdjax.linalg.squares import accurate_squared_distances

NEIGHBOUR = 50
SAMPLE = 2048
PROBES = 256


class SKLSH(Projections, tag="spdjax/SKLSH"):
    """Randomly thresholded Fourier features of the Gaussian kernel exp(−γ‖x − y‖² / 2)."""

    phases: Float32[Array, " bits"]
    thresholds: Float32[Array, " bits"]

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray, x: Vectors, bits: int = 64, *, gamma: float | None = None
    ) -> tuple["SKLSH", Rounds]:
        """By default `gamma` is 1 / (the mean distance to a row's 50th neighbour)²."""
        if gamma is not None and not 0 < gamma < jnp.inf:
            raise ValueError(f"gamma must be a positive number, not {gamma}")
        sample_key, weight_key, phase_key, threshold_key = jax.random.split(key, 4)
        train = sample(sample_key, x, most=SAMPLE)
        # In a sample, a neighbour's rank shrinks by the fraction of the rows that were sampled.
        rank = round(NEIGHBOUR * len(train.x) / len(np.asarray(x)))
        rank = min(max(rank, 1), len(train.x))
        scale = 1 / _reach(train.x, rank) if gamma is None else float(gamma) ** 0.5
        weights = scale * jax.random.normal(weight_key, (len(train.mean), bits), jnp.float32)
        phases = jax.random.uniform(phase_key, (bits,), jnp.float32, 0, 2 * jnp.pi)
        thresholds = jax.random.uniform(threshold_key, (bits,), jnp.float32, -1, 1)
        return SKLSH(train.mean, weights, phases, thresholds), Rounds()

    def _response(self, projections: Float32[Array, "rows bits"]) -> Float32[Array, "rows bits"]:
        """A number with the sign of cos(projection + phase) + threshold."""
        return jnp.arccos(-self.thresholds) - from_crest(projections + self.phases)


@partial(jax.jit, static_argnums=1)
def _reach(x: Centred, rank: int) -> Float32[Array, ""]:
    """The mean distance to the neighbour of that `rank`, or the last. Copies do not count."""
    squared = accurate_squared_distances(x[:PROBES], x)
    copies = squared <= 1e-12 * jnp.square(x[:PROBES]).sum(1, keepdims=True)
    # XLA sorts every distance if the result of `top_k` is sliced, so it is reduced instead.
    nearest = -lax.top_k(jnp.where(copies, -jnp.inf, -squared), rank)[0]
    return jnp.sqrt(nearest.max(1, where=nearest < jnp.inf, initial=0)).mean()
