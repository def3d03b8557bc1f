"""A Gaussian kernel on embedded sets, and its principal components."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spdjax import devices
from spdjax.linalg import matmul
from spdjax.linalg.products import squared_distances
from spdjax.storage import Record

USUAL_SHARPNESS = 0.3
_RANK_TOLERANCE = 1e-4  # a smaller eigenvalue, relative to the mean, is only rounding
_LEAST_SPREAD = 1e-6  # a smaller mean squared distance between embedded sets is only rounding


class Kernel(Record, tag="spdjax/Kernel"):
    """Gives a vector z its response to each anchor, exp(−rate·‖z − anchor‖²) − 1.

    An anchor is an embedded training set. Subtracting 1 keeps a wide kernel's values precise.
    """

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
        fractions = (weights / weights.sum()).astype(z.dtype)
        centre = fractions @ z
        anchors = z - centre
        spread = 2 * float(fractions @ np.einsum("ij,ij->i", anchors, anchors))
        return cls(centre, anchors, sharpness / max(spread, _LEAST_SPREAD))

    def __call__(self, z: Float[Any, "n features"]) -> Float[Array, "n anchors"]:
        return jnp.expm1(-self.rate * squared_distances(z - self.centre, self.anchors))

    def among_anchors(self) -> Float[np.ndarray, "anchors anchors"]:
        """The responses to the anchors themselves, on the host, where nothing needs compiling."""
        products = self.anchors @ self.anchors.T
        norms = products.diagonal()
        return np.expm1(-float(self.rate) * np.maximum(norms + norms[:, None] - 2 * products, 0))

    def extended(self, z: Float[np.ndarray, "more features"]) -> Self:
        """The same kernel with more anchors."""
        return self.replace(anchors=np.concatenate([self.anchors, z - self.centre]))

    @property
    def flat(self) -> bool:
        """Whether all the anchors are the same."""
        return float(np.vdot(self.anchors, self.anchors)) < _LEAST_SPREAD * len(self.anchors)


class Affine(Record, tag="spdjax/Affine"):
    weights: Float[Any, "inputs outputs"]
    bias: Float[Any, " outputs"]

    def __call__(self, x: Float[Any, "n inputs"]) -> Float[Array, "n outputs"]:
        return matmul(x, self.weights) + self.bias

    def padded(self) -> "Affine":
        """The same map for `padded` inputs, of which it ignores the added ones."""
        return Affine(padded(self.weights), self.bias)

    def then(self, other: "Affine") -> "Affine":
        """This map followed by `other`, as one map."""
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
        cls, gram: Float[np.ndarray, "anchors anchors"], weights: Float[np.ndarray, " anchors"]
    ) -> Self:
        """The components of `gram`, which holds the responses among the anchors."""
        fractions = (weights / weights.sum()).astype(gram.dtype)
        root, mean = np.sqrt(weights, dtype=gram.dtype), fractions @ gram
        centred = gram - (mean + (mean - mean @ fractions)[:, None])
        centred *= root * root[:, None]
        values, vectors = _eigh(centred)
        scale = max(float(values.mean()), 1e-12)
        values, vectors = values[::-1] / scale, vectors[:, ::-1].copy()
        constant = np.sqrt(fractions)
        vectors -= np.outer(constant, constant @ vectors)
        skew = np.einsum("ij,ij,ij->j", vectors, vectors, vectors)  # fixes each vector's sign
        vectors *= np.where(skew < 0, -1, 1) * (values > _RANK_TOLERANCE)
        return cls(np.maximum(values, _RANK_TOLERANCE), vectors, scale, mean, weights)

    def of_anchors(self, gains: Float[np.ndarray, " rank"]) -> Float[np.ndarray, "anchors rank"]:
        """What `projection(gains)` gives for the anchors themselves."""
        roots = np.sqrt(self.weights, dtype=self.vectors.dtype)
        return self.vectors * (np.sqrt(self.values) * gains) / roots[:, None]

    def projection(self, gains: Float[np.ndarray, " count"]) -> Affine:
        """The map from the kernel's responses to the leading components, times `gains`."""
        count = len(gains)
        weights = self.vectors[:, :count] * (gains / (self.scale * np.sqrt(self.values[:count])))
        weights *= np.sqrt(self.weights)[:, None]
        return Affine(weights, -self.mean @ weights)


def padded(array: np.ndarray, axes: int = 1) -> np.ndarray:
    """`array` with zeros added to its first `axes`, up to a multiple of 64.

    Folds of about one size then use the same compiled programs.
    """
    return np.pad(array, [(0, -size % 64 * (axis < axes)) for axis, size in enumerate(array.shape)])


def _eigh(matrix: Float[np.ndarray, "n n"]) -> tuple[np.ndarray, np.ndarray]:
    """On a CPU, JAX would call the same LAPACK routine, but compile for each new size first."""
    from scipy.linalg import eigh

    if devices.current().platform == "cpu":
        return eigh(matrix.T, driver="evd", overwrite_a=True)
    return jax.device_get(jnp.linalg.eigh(matrix))
