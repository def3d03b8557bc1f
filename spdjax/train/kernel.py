"""A Gaussian kernel on embedded sets, and its principal components."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spdjax.linalg import matmul
from spdjax.linalg.products import squared_distances
from spdjax.storage import Record

_RANK_TOLERANCE = 1e-4


class Kernel(Record, tag="spdjax/Kernel"):
    """exp(−rate·‖z − anchor‖²) − 1 for each anchor. Less 1, a wide kernel keeps its digits."""

    centre: Float[Any, " features"]
    anchors: Float[Any, "anchors features"]  # less the centre
    rate: float

    @classmethod
    def fit(
        cls,
        z: Float[np.ndarray, "anchors features"],
        weights: Float[np.ndarray, " anchors"],
        sharpness: float,
    ) -> Self:
        """The kernel whose exponent is −sharpness at the root mean square distance."""
        shares = (weights / weights.sum()).astype(z.dtype)
        centre = shares @ z
        anchors = z - centre
        spread = 2 * float(shares @ np.einsum("ij,ij->i", anchors, anchors))
        return cls(centre, anchors, sharpness / max(spread, 1e-6))

    @jax.jit
    def __call__(self, z: Float[Any, "n features"]) -> Float[Array, "n anchors"]:
        return jnp.expm1(-self.rate * squared_distances(z - self.centre, self.anchors))


class Affine(Record, tag="spdjax/Affine"):
    weights: Float[Any, "inputs outputs"]
    bias: Float[Any, " outputs"]

    def __call__(self, x: Float[Any, "n inputs"]) -> Float[Array, "n outputs"]:
        return matmul(x, self.weights) + self.bias

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.weights @ other.weights, self.bias @ other.weights + other.bias)


class Components(NamedTuple):
    """Kernel principal components of the weighted anchors, the strongest first.

    A row of `vectors` carries the square root of its anchor's weight, so that sums of squares and
    products over the rows are weighted sums.
    """

    values: Float[np.ndarray, " rank"]  # in units of `scale`, so that their mean is 1
    vectors: Float[np.ndarray, "anchors rank"]  # a column is zero if its value is only rounding
    scale: float
    mean: Float[np.ndarray, " anchors"]  # of the kernel's responses
    weights: Float[np.ndarray, " anchors"]

    @classmethod
    def of(
        cls, responses: Float[Any, "anchors anchors"], weights: Float[np.ndarray, " anchors"]
    ) -> Self:
        values, vectors, mean = jax.device_get(_centred_eigh(responses, weights))
        scale = max(float(values.mean()), 1e-12)
        values, vectors = values[::-1] / scale, vectors[:, ::-1].copy()
        constant = np.sqrt(weights / weights.sum()).astype(vectors.dtype)
        vectors -= np.outer(constant, constant @ vectors)
        skew = np.einsum("ij,ij,ij->j", vectors, vectors, vectors)  # fixes each vector's sign
        vectors *= np.where(skew < 0, -1, 1) * (values > _RANK_TOLERANCE)
        return cls(np.maximum(values, _RANK_TOLERANCE), vectors, scale, mean, weights)

    def projection(self, gains: Float[np.ndarray, " count"]) -> Affine:
        """From the kernel's responses to the leading components, times `gains`."""
        count = len(gains)
        weights = self.vectors[:, :count] * (gains / (self.scale * np.sqrt(self.values[:count])))
        weights *= np.sqrt(self.weights)[:, None]
        return Affine(weights, -self.mean @ weights)


@jax.jit
def _centred_eigh(gram: Array, weights: Array) -> tuple[Array, ...]:
    mean = jnp.average(gram, 0, weights)
    centred = gram - mean - (mean - jnp.average(mean, 0, weights))[:, None]
    root = jnp.sqrt(weights)
    return *jnp.linalg.eigh(centred * root * root[:, None]), mean
