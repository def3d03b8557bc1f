"""Sets as vectors: a whitening BiMap from the data's principal directions, then LogEig."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spdjax import data, devices, linalg
from spdjax.data.pooling import Pooled, pooled_batches
from spdjax.linalg.products import gram
from spdjax.storage import Record
from spdjax.train.share import Share

_FLOOR = 1e-5  # on the eigenvalues, relative to their mean in each matrix
_RIDGE_SHARE = 0.1  # of the usual ridge: the BiMap drops the directions that it would protect


class Embedding(Record, tag="spdjax/Embedding"):
    """vech log(Y / τ), then log τ, where Y = AᵀXA has the mean eigenvalue τ.

    With an `origin`, Y is a Gaussian embedding: it also holds the mean frame, less that origin.
    """

    projection: Float[Array, "d k"]
    origin: Float[Array, " d"] | None
    mean_weight: float
    scale_weight: float = 1.0

    @classmethod
    def fit(cls, share: Share, rows: np.ndarray, width: int, mean_weight: float | None) -> Self:
        """Whiten the mean matrix of the sets at `rows`, in its `width` main directions."""
        origin = None
        if mean_weight is not None:
            means = share.collect(lambda s: data.map_pooled(_mean_frame, s, keep_mean=True), rows)
            origin = np.average(means, 0, share.weights[rows]).astype(means.dtype)
        blank = cls(None, origin, mean_weight or 0.0)  # type: ignore[arg-type]
        shape, log_trace, count = _sums(blank, share, rows)
        basis = _whitening(shape / (count or 1), width) * np.exp(-log_trace / (count or 1) / 2)
        return blank.replace(projection=jax.device_put(basis))

    @property
    def keep_mean(self) -> bool:
        return self.origin is not None

    def __call__(self, x: Pooled) -> Float[Array, "... features"]:
        x, a = self.moments(x), self.projection
        if isinstance(x, linalg.Factored):
            rows = linalg.matmul(x.factor, a)
            if self.keep_mean:  # the Gaussian embedding's last coordinate keeps the mean's sign
                a, rows = (jnp.insert(m, a.shape[1], 0, axis=-1) for m in (a, rows))
                rows = rows.at[..., -1, -1].set(self.mean_weight)
            y = gram(rows) + x.shift[..., None, None] * gram(a)
        else:
            y = linalg.congruence(x, a)
        scale = jnp.maximum(linalg.trace(y) / a.shape[1], _FLOOR**2)[..., None]
        shape = linalg.vech(linalg.logm(y / scale[..., None], _FLOOR))
        return jnp.concatenate([shape, self.scale_weight * a.shape[1] ** 0.5 * jnp.log(scale)], -1)

    def moments(self, x: Pooled) -> Pooled:
        """X, from pooled sets."""
        if not isinstance(x, linalg.Factored):
            return x
        factor = x.factor
        if self.origin is not None:
            mean_row = self.mean_weight * (_mean_frame(x) - self.origin)
            factor = factor[..., :-1].at[..., -1, :].set(mean_row)
        return linalg.Factored(factor, _RIDGE_SHARE * x.shift)

    def of(self, sets: data.Sets) -> Float[np.ndarray, "n features"]:
        return data.map_pooled(lambda x: _embed(self, x), sets, keep_mean=self.keep_mean)


_embed = devices.program(Embedding.__call__)


@jax.jit
def _mean_frame(x: linalg.Factored) -> Float[Array, "... d"]:
    return x.factor[..., -1, :-1]


def _sums(embedding: Embedding, share: Share, rows: np.ndarray) -> list[np.ndarray]:
    """Over the sets with a trace, in all processes: Σ w·X / tr X, Σ w·log tr X, and Σ w."""
    d = share.sets.features
    totals = [np.zeros((d, d)), np.zeros(()), np.zeros(())]
    for part, weights in share.parts(rows):
        for batch, x in pooled_batches(part, keep_mean=embedding.keep_mean):
            padded = np.pad(weights[batch], (0, len(x[1]) - len(batch)))
            sums = jax.device_get(_batch_sums(embedding, x, padded))
            totals = [np.asarray(total + new) for total, new in zip(totals, sums, strict=True)]
    return [np.sum(share.gather(total), 0) for total in totals]


@jax.jit
def _batch_sums(embedding: Embedding, x: Pooled, weights: Array) -> tuple[Array, Array, Array]:
    x = embedding.moments(x)
    trace = linalg.trace(x)
    used = trace > 0
    log_trace, total = jnp.sum(weights * jnp.log(trace), where=used), weights.sum(where=used)
    weights = jnp.where(used, weights / trace, 0)
    if isinstance(x, linalg.Factored):
        rows = (x.factor * jnp.sqrt(weights)[:, None, None]).reshape(-1, linalg.width(x))
        shape = linalg.dense(linalg.Factored(rows, jnp.sum(weights * x.shift)))
    else:
        shape = jnp.sum(weights[:, None, None] * x.matrix, 0)
    return shape, log_trace, total


def _whitening(mean: Float[np.ndarray, "d d"], width: int) -> Float[np.ndarray, "d k"]:
    """A with AᵀMA = I, on at most `width` directions: those in which M is more than rounding."""
    units = np.ones(len(mean))
    if width == len(mean):  # all directions are wanted, so the features' units must not hide any
        units = np.where(mean.diagonal() > 0, mean.diagonal(), 1) ** -0.5
    values, vectors = np.linalg.eigh(mean * units * units[:, None])
    kept = np.flatnonzero(values > 1e-6 * values[-1])[-width:]
    if not len(kept):
        raise ValueError("every set has a covariance of zero, so there is nothing to learn from")
    return units[:, None] * vectors[:, kept] / np.sqrt(values[kept])
