"""Shift-invariant kernel hashing (Raginsky and Lazebnik 2009)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.encoders.base import Projections
from spdjax.encoders.fitting import Fit, Rounds, require_positive, sample
from spdjax.encoders.rows import Centred, Vectors
from spdjax.linalg.products import squared_distances

NEIGHBOR = 50
SAMPLE = 16384
PROBES = 256


class SKLSH(Projections):
    """Randomly thresholded Fourier features of the Gaussian kernel exp(−γ‖x − y‖² / 2)."""

    phases: Float32[Array, " bits"]
    thresholds: Float32[Array, " bits"]

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray, x: Vectors, bits: int = 64, *, gamma: float | None = None
    ) -> tuple["SKLSH", Rounds]:
        """By default `gamma` is 1 / (the mean distance to a row's 50th neighbour)²."""
        require_positive(bits=bits)
        if gamma is not None and not 0 < gamma < jnp.inf:
            raise ValueError(f"gamma must be a positive number, not {gamma}")
        sample_key, weight_key, phase_key, threshold_key = jax.random.split(key, 4)
        train = sample(sample_key, x, most=SAMPLE)
        scale = 1 / _reach(train.x) if gamma is None else float(gamma) ** 0.5
        weights = scale * jax.random.normal(weight_key, (len(train.mean), bits), jnp.float32)
        phases = jax.random.uniform(phase_key, (bits,), jnp.float32, 0, 2 * jnp.pi)
        thresholds = jax.random.uniform(threshold_key, (bits,), jnp.float32, -1, 1)
        return SKLSH(train.mean, weights, phases, thresholds), Rounds()

    def _response(self, projections: Float32[Array, "rows bits"]) -> Float32[Array, "rows bits"]:
        return projections.__array_namespace__().cos(projections + self.phases) + self.thresholds


def _reach(x: Centred) -> float:
    """The mean distance to the 50th neighbour, not counting a row's own copies."""
    place = min(NEIGHBOR, len(x) - 1) - 1
    return float(np.sqrt(np.partition(np.asarray(_to_others(x)), place)[:, place]).mean())


@jax.jit
def _to_others(x: Centred) -> Float32[Array, "probes rows"]:
    squared = squared_distances(x[:PROBES], x)
    copies = squared <= 1e-5 * jnp.square(x[:PROBES]).sum(1, keepdims=True)
    return jnp.where(copies, squared.max(), squared)
