"""Riemannian manifold metric learning (Zhu, Cheng, Hu, Wang and Zhang 2018)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from spdjax import data
from spdjax.baselines.base import Baseline, Embeddings, labelled
from spdjax.geometry import tiles
from spdjax.linalg import lapack, matmul, unvech, vech
from spdjax.threads import slices

Logs = Float[np.ndarray, "n d*(d+1)/2"]

_CANDIDATES = np.arange(11) / 10
_FOLDS, _MOST_VALIDATED = 5, 200
_RIDGE = 1e-5  # of the mean eigenvalue of the scatter over all pairs
_BATCH_VALUES = 2**21


class RMML(Baseline, tag="spdjax/RMML"):
    """The nearest neighbour under tr(A(log X − log Y)²), with A = basis·diag(scales)·basisᵀ.

    In that basis the distance weighs each entry by (scaleᵢ + scaleⱼ)/2, so it is Euclidean on
    d(d + 1)/2 features.
    """

    scales: Float[Any, " d"]
    basis: Float[Any, "d d"]
    t: float = struct.field(pytree_node=False)

    @classmethod
    @lapack.single_threaded()
    def fit(
        cls, sets: data.SetsLike, labels: ArrayLike | None = None, *, t: float | None = None
    ) -> "RMML":
        """Choose A at `t` on the geodesic between two matrices.

        One is the inverse of the scatter within classes, and the other is the scatter between
        classes. By default `t` is chosen by cross-validation on these sets.
        """
        if t is not None and not 0 <= t <= 1:
            raise ValueError(f"t must be from 0 to 1, not {t}")
        sets, labels, numbers = labelled(sets, labels)
        logs = data.log_covariances(sets)
        t = _cross_validated(logs, numbers) if t is None else t
        growth, axes = _geodesic(logs, numbers)
        scales, basis = (x.astype(logs.dtype) for x in np.linalg.eigh(axes * growth**t @ axes.T))
        return cls(_rescale(logs, scales, basis), labels, sets.features, scales, basis, t)

    def _embed(self, sets: data.Sets) -> Embeddings:
        return _rescale(data.log_covariances(sets), self.scales, self.basis)


def _geodesic(logs: Logs, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The whole affine-invariant geodesic, as A(t) = axes·diag(growthᵗ)·axesᵀ."""
    from scipy.linalg import eigh

    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.array([logs[numbers == k].mean(0) for k in range(len(counts))])
    # A sum over pairs is a scatter about means, with these weights.
    within = _scatter(logs, means, numbers, counts[numbers])
    between = _scatter(logs, means, numbers, len(logs) - counts[numbers])
    between += _scatter(means, logs.mean(0)[None], 0 * counts, len(logs) * counts)
    ridge = (_RIDGE * np.diag(within + between).mean() or 1) * np.eye(len(within))
    return eigh(between + ridge, within + ridge, type=2)


def _cross_validated(logs: Logs, numbers: np.ndarray) -> float:
    """The t under which held-out sets find a set of their own class earliest in the ranking."""
    order = np.random.default_rng(0).permutation(len(logs))
    order = order[numbers[order].argsort(kind="stable")]
    places = np.arange(len(logs)) - np.searchsorted(numbers[order], numbers[order])
    sample = np.sort(np.argsort(places // _FOLDS, kind="stable")[:_MOST_VALIDATED])
    logs, numbers = logs[order[sample]], numbers[order[sample]]
    logs -= logs.mean(0)
    scores = np.zeros(len(_CANDIDATES))
    for fold in range(min(_FOLDS, len(logs))):
        held = np.arange(len(logs)) % _FOLDS == fold
        growth, axes = _geodesic(logs[~held], numbers[~held])
        weights = (growth / growth.max()) ** _CANDIDATES[:, None]
        tables = _tables(logs[held], logs[~held], axes, weights)
        hits = numbers[~held][np.argsort(np.asarray(tables))] == numbers[held, None]
        scores += (hits.any(-1) / (1 + hits.argmax(-1))).sum(1)
    return float(_CANDIDATES[scores.argmax()])


@jax.jit
def _tables(a: Array, b: Array, axes: Array, weights: Array) -> Float[Array, "t n m"]:
    """The squared distances along each axis, summed once for each row of weights."""
    columns = (matmul(unvech(x), axes).transpose(2, 0, 1) for x in (a, b))
    return jnp.tensordot(weights, jax.vmap(tiles.euclidean)(*columns), 1, precision="highest")


def _batches(logs: Logs) -> list[slice]:
    return slices(len(logs), max(_BATCH_VALUES // logs.shape[1], 1))


def _scatter(logs: Logs, centres: Logs, owners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight·(L − its centre)², summed in double precision."""
    parts = (_squares(logs[at] - centres[owners[at]], weights[at]) for at in _batches(logs))
    return sum(np.asarray(part, np.float64) for part in parts)  # type: ignore[return-value]


@jax.jit
def _squares(logs: Array, weights: Array) -> Float[Array, "d d"]:
    rows = jnp.concatenate(unvech(logs * jnp.sqrt(weights.astype(logs.dtype))[:, None]))
    return matmul(rows.T, rows)


def _rescale(logs: Logs, scales: np.ndarray, basis: np.ndarray) -> Embeddings:
    """The embeddings, written over `logs`."""
    for at in _batches(logs):
        logs[at] = _rescaled(logs[at], scales, basis)
    return logs


@jax.jit
def _rescaled(logs: Array, scales: Array, basis: Array) -> Array:
    rotated = matmul(matmul(unvech(logs), basis).mT, basis)
    return vech(rotated * jnp.sqrt((scales[:, None] + scales) / 2))
