"""A Gaussian kernel on embedded sets, its principal components, and its leave-one-out score."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spdjax.linalg import matmul
from spdjax.linalg.products import squared_distances
from spdjax.storage import Record

_PENALTIES = 10 ** np.arange(-2.5, 1.1, 0.5)  # relative to the kernel's mean eigenvalue
_GAINS = 2 ** np.arange(0, 5.1, 0.5)  # from the ridge's scores to logits
_RANK_TOLERANCE = 1e-4


class Kernel(Record):
    """exp(−rate·‖z − anchor‖²) − 1 for each anchor. Less 1, a wide kernel keeps its digits."""

    centre: Float[Any, " features"]
    anchors: Float[Any, "anchors features"]  # less the centre
    rate: float

    @classmethod
    def fit(cls, z: Float[np.ndarray, "anchors features"], sharpness: float) -> Self:
        """The kernel whose exponent is −sharpness at the root mean square distance."""
        centre = z.mean(0, np.float64).astype(z.dtype)
        anchors = z - centre
        spread = 2 * float(np.vdot(anchors, anchors)) / len(z)
        return cls(centre, anchors, sharpness / max(spread, 1e-6))

    @jax.jit
    def __call__(self, z: Float[Any, "n features"]) -> Float[Array, "n anchors"]:
        return jnp.expm1(-self.rate * squared_distances(z - self.centre, self.anchors))


class Affine(Record):
    weights: Float[Any, "inputs outputs"]
    bias: Float[Any, " outputs"]

    def __call__(self, x: Float[Any, "n inputs"]) -> Float[Array, "n outputs"]:
        return matmul(x, self.weights) + self.bias

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.weights @ other.weights, self.bias @ other.weights + other.bias)


class Components(NamedTuple):
    """Kernel principal components of the anchors, the strongest first."""

    values: Float[np.ndarray, " rank"]  # in units of `scale`, so that their mean is 1
    vectors: Float[np.ndarray, "anchors rank"]  # a column is zero if its value is only rounding
    scale: float
    mean: Float[np.ndarray, " anchors"]  # of the kernel's responses

    @classmethod
    def of(cls, responses: Float[Any, "anchors anchors"]) -> Self:
        values, vectors, mean = jax.device_get(_centred_eigh(responses))
        scale = max(float(values.mean()), 1e-12)
        values, vectors = values[::-1] / scale, vectors[:, ::-1] - vectors.mean(0)[::-1]
        skew = np.einsum("ij,ij,ij->j", vectors, vectors, vectors)  # fixes each vector's sign
        vectors *= np.where(skew < 0, -1, 1) * (values > _RANK_TOLERANCE)
        return cls(np.maximum(values, _RANK_TOLERANCE), vectors, scale, mean)

    def projection(self, gains: Float[np.ndarray, " count"]) -> Affine:
        """From the kernel's responses to the leading components, times `gains`."""
        count = len(gains)
        weights = self.vectors[:, :count] * (gains / (self.scale * np.sqrt(self.values[:count])))
        return Affine(weights, -self.mean @ weights)


@jax.jit
def _centred_eigh(gram: Array) -> tuple[Array, ...]:
    mean = gram.mean(0)
    return *jnp.linalg.eigh(gram - mean - (mean - mean.mean())[:, None]), mean


class Ridge(NamedTuple):
    """A setting of ridge regression on the components, and how well it predicts unseen sets."""

    cross_entropy: float
    penalty: float
    gain: float


def best_ridge(components: Components, labels: Int[np.ndarray, " anchors"]) -> Ridge:
    """The setting whose leave-one-out predictions, which have a closed form, are the best."""
    values, u = components.values.astype(float), components.vectors.astype(float)
    targets = (labels[:, None] == np.unique(labels)).astype(float)
    centred = targets - targets.mean(0)
    projected, squares = u.T @ centred, u**2
    candidates = []
    for penalty in _PENALTIES:
        kept = values / (values + penalty)
        leverage = squares @ kept + 1 / len(u)
        scores = targets - (centred - u @ (kept[:, None] * projected)) / (1 - leverage)[:, None]
        margins = (scores - scores[targets > 0][:, None]).astype(np.float32).clip(max=2)
        for gain in _GAINS.tolist():
            cross_entropy = np.log(np.exp(gain * margins).sum(1)).mean()
            candidates.append(Ridge(float(cross_entropy), float(penalty), gain))
    return min(candidates)
