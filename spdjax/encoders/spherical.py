"""Spherical hashing (Heo, Lee, He, Chang and Yoon 2012)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float32, PRNGKeyArray, UInt8

from spdjax import codes
from spdjax.distances import Hamming, SphericalHamming
from spdjax.encoders.base import Centred, VectorEncoder, Vectors
from spdjax.encoders.fitting import Fit, Rounds, sample
from spdjax.linalg import matmul
from spdjax.linalg.squares import accurate_squared_distances

SAMPLE = 10_000
START_POINTS = 10
MEAN_TOLERANCE, DEVIATION_TOLERANCE = 0.10, 0.15  # of a quarter of the rows


class SphericalHashing(VectorEncoder, tag="spdjax/SphericalHashing"):
    """One bit for each sphere, which says whether the vector is inside it.

    Each sphere holds half the training rows, and each pair of spheres holds about a quarter.
    """

    pivots: Float32[Array, "bits columns"]
    radii: Float32[Array, " bits"]
    plain_hamming: bool = struct.field(pytree_node=False)  # in place of the spherical distance

    @property
    def bits(self) -> int:
        return self.radii.shape[0]

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray,
        x: Vectors,
        bits: int = 64,
        *,
        plain_hamming: bool = False,
        rounds: int = 50,
    ) -> tuple["SphericalHashing", Rounds]:
        """The loss is the mean relative gap between a pair's overlap and a quarter of the rows.

        The fit has converged, and stops, when that gap is within 10% and the standard deviation of
        the overlaps is within 15%.
        """
        sample_key, start_key = jax.random.split(key)
        train = sample(sample_key, x, most=SAMPLE)
        moved, losses = _start(start_key, train.x, bits), []
        for _ in range(rounds):
            pivots = moved
            squared = _squared_distances(pivots, train.x)
            limits = _medians(np.asarray(squared))
            moved, loss, converged = _balance(pivots, squared, limits)
            losses.append(loss)
            if converged:
                break
        spheres = SphericalHashing(train.mean, pivots, jnp.sqrt(limits), plain_hamming)
        return spheres, Rounds(losses, converged)

    def query(self, x: Vectors) -> Hamming | SphericalHamming:
        return (Hamming if self.plain_hamming else SphericalHamming)(self.encode(x))

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        return codes.pack(accurate_squared_distances(x, self.pivots) <= self.radii**2)


@partial(jax.jit, static_argnums=2)
def _start(key: PRNGKeyArray, x: Centred, bits: int) -> Float32[Array, "bits columns"]:
    draws = jax.random.randint(key, (bits, START_POINTS), 0, len(x))
    return lax.map(lambda rows: x[rows].mean(0), draws)


_squared_distances = jax.jit(accurate_squared_distances)


@jax.jit
def _balance(
    pivots: Float32[Array, "bits columns"],
    squared: Float32[Array, "bits rows"],
    limits: Float32[np.ndarray, " bits"],
) -> tuple[Float32[Array, "bits columns"], Array, Bool[Array, ""]]:
    """The pivots' next places, the loss, and whether to stop."""
    bits, rows = squared.shape
    inside = (squared <= limits[:, None]).astype(jnp.float32)
    pairs = ~jnp.eye(bits, dtype=bool)
    excess = jnp.where(pairs, matmul(inside, inside.T) / (rows / 4) - 1, 0)
    forces = (excess.sum(1, keepdims=True) * pivots - matmul(excess, pivots)) / (2 * bits)
    loss, deviation = jnp.nan_to_num(
        jnp.stack([abs(excess).mean(where=pairs), excess.std(where=pairs)])
    )
    converged = (loss <= MEAN_TOLERANCE) & (deviation <= DEVIATION_TOLERANCE)
    return pivots + forces, loss, converged


def _medians(values: Float32[np.ndarray, "bits rows"]) -> Float32[np.ndarray, " bits"]:
    """For each sphere, the squared radius that splits the rows most evenly.

    This runs in NumPy, because XLA would sort every row, which is far slower.
    """
    half = values.shape[1] // 2
    parted = np.partition(values, half)
    below, above = parted[:, :half].max(1), parted[:, half]
    for sphere in np.flatnonzero(below == above):  # equal values lie on both sides of the middle
        levels, counts = np.unique(parted[sphere], return_counts=True)
        cut = abs(counts.cumsum() - half).argmin()
        below[sphere], above[sphere] = levels.take([cut, cut + 1], mode="clip")
    return (below + above) / 2
