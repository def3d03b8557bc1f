"""Sets as vectors: a whitening BiMap from the data's principal directions, then LogEig."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from spdjax import data, devices, linalg
from spdjax.data.pooling import Pooled
from spdjax.linalg.pooling import RIDGE
from spdjax.linalg.products import diagonal, gram
from spdjax.storage import Record

_FLOOR = 1e-5  # the least eigenvalue, as a fraction of the matrix's mean eigenvalue
# A tenth of the usual ridge is enough, because the BiMap drops the directions that need one.
RIDGE_FRACTION = 0.1


class Embedding(Record, tag="spdjax/Embedding"):
    """A set becomes vech log(Y / τ) followed by log τ, where Y = AᵀXA has the mean eigenvalue τ.

    X is the set's matrix once each feature is multiplied by its entry of `scales`. With an
    `origin`, Y is a Gaussian embedding: it also holds the mean frame, less that origin.
    """

    projection: Float[Any, "d k"]
    origin: Any  # a vector, or None to leave the mean frame out
    mean_weight: float
    scale_weight: float = 1.0
    scales: Any = None  # a vector, or None to leave the features in their own units
    least_variance: float = 0.0  # the least mean variance of a training set that is not still
    # Whether a matrix that includes the usual ridge has it replaced by one in the scaled units.
    replaces_ridge: bool = struct.field(pytree_node=False, default=False)

    @property
    def keep_mean(self) -> bool:
        return self.origin is not None

    def __call__(self, x: Pooled) -> Float[Array, "... features"]:
        y = self._of_frames(x) if isinstance(x, linalg.Factored) else self._of_matrices(x.matrix)
        k = y.shape[-1]
        scale = jnp.maximum(linalg.trace(y) / k, _FLOOR**2)[..., None]
        shape = linalg.vech(linalg.logm(y / scale[..., None], _FLOOR))
        return jnp.concatenate([shape, self.scale_weight * k**0.5 * jnp.log(scale)], -1)

    def of(self, sets: data.Sets) -> Float[np.ndarray, "n features"]:
        """The vectors of any number of sets."""
        return data.map_pooled(lambda x: _embed(self, x), sets, keep_mean=self.keep_mean)

    def total_variance(self, x: linalg.Factored) -> Float[Array, "..."]:
        """The trace of each set's covariance, in the scaled units."""
        deviations = x.factor[..., :-1, :-1] if self.keep_mean else x.factor
        return jnp.sum((deviations * self.scales) ** 2, (-2, -1))

    @property
    def _bimap(self) -> Float[Array, "d k"]:
        return self.projection if self.scales is None else self.scales[:, None] * self.projection

    def _of_frames(self, x: linalg.Factored) -> Float[Array, "... k k"]:
        factor, ridged = x.factor, self.projection
        if self.origin is not None:
            mean_row = self.mean_weight * (mean_frame(x) - self.origin)
            factor = factor[..., :-1].at[..., -1, :].set(mean_row)
        rows = linalg.matmul(factor, self._bimap)
        if self.keep_mean:  # the Gaussian embedding's last coordinate keeps the mean's sign
            ridged, rows = (jnp.insert(m, ridged.shape[1], 0, axis=-1) for m in (ridged, rows))
            rows = rows.at[..., -1, -1].set(self.mean_weight)
        shift = x.shift if self.scales is None else RIDGE * self.total_variance(x)
        return gram(rows) + (RIDGE_FRACTION * shift)[..., None, None] * gram(ridged)

    def _of_matrices(self, x: Float[Array, "... d d"]) -> Float[Array, "... k k"]:
        if not self.replaces_ridge:
            return linalg.congruence(x, self._bimap)
        old = ridge_of(linalg.trace(x), x.shape[-1])
        included = linalg.at_least(x - 0.99 * old[..., None, None] * jnp.eye(x.shape[-1]), 0.0)
        x = x - jnp.where(included, old, 0)[..., None, None] * jnp.eye(x.shape[-1])
        new = RIDGE_FRACTION * RIDGE * jnp.sum(diagonal(x) * self.scales * self.scales, -1)
        return linalg.congruence(x, self._bimap) + new[..., None, None] * gram(self.projection)


_embed = devices.program(Embedding.__call__)


def ridge_of(trace: Float[Any, "..."], width: int) -> Float[Any, "..."]:
    """What `data.covariances` adds to a diagonal, from the trace of a matrix that includes it."""
    return trace / (width + 1 / RIDGE)


def mean_frame(x: linalg.Factored) -> Float[Array, "... d"]:
    """The mean frame of each set, which must have been pooled with `keep_mean`."""
    return x.factor[..., -1, :-1]
