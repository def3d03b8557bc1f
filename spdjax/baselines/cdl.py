"""Covariance discriminative learning (Wang, Guo, Davis and Dai 2012).

The log-Euclidean kernel is linear in the log-covariances, so the fitted kernel expansion folds
into one projection, and a query needs no kernel row.
"""

from typing import Any, Literal

import numpy as np
from flax import struct
from jaxtyping import Float, Shaped
from numpy.typing import ArrayLike

from spdjax import data
from spdjax.baselines.base import Baseline, Embeddings, labelled, squared_distances

Kernel = Float[np.ndarray, "n n"]
OneHot = Float[np.ndarray, "n classes"]

_RIDGE = 0.01


class CDL(Baseline, tag="spdjax/CDL"):
    """Kernel discriminant analysis ("lda") or kernel partial least squares ("pls").

    The first classifies by the nearest neighbour, and the second by the largest response.
    """

    mean: Float[Any, " logs"]
    projection: Float[Any, "logs k"]
    variant: str = struct.field(pytree_node=False)

    @classmethod
    def fit(
        cls,
        sets: data.SetsLike,
        labels: ArrayLike | None = None,
        *,
        variant: Literal["lda", "pls"] = "lda",
    ) -> "CDL":
        if variant not in ("lda", "pls"):
            raise ValueError(f"variant must be 'lda' or 'pls', not {variant!r}")
        sets, labels, numbers = labelled(sets, labels)
        logs = data.log_covariances(sets)
        mean = logs.mean(0)
        logs -= mean
        kernel = _centred(_centred(squared_distances(logs).astype(np.float64) / -2).T)
        solve = _discriminant if variant == "lda" else _partial_least_squares
        weights = solve(kernel, np.eye(numbers.max() + 1)[numbers], np.finfo(logs.dtype).eps)
        projection = logs.T @ weights.astype(logs.dtype)
        return cls(logs @ projection, labels, sets.features, mean, projection, variant)

    def predict(self, sets: data.SetsLike) -> Shaped[np.ndarray, " n"]:
        if self.variant == "lda":
            return super().predict(sets)
        classes, counts = np.unique(self.labels, return_counts=True)
        return classes[(self.embed(sets) + counts / counts.sum()).argmax(1)]

    def _embed(self, sets: data.Sets) -> Embeddings:
        logs = data.log_covariances(sets)
        logs -= self.mean
        return logs @ self.projection


def _centred(x: np.ndarray) -> np.ndarray:
    return x - x.mean(0)


def _discriminant(kernel: Kernel, classes: OneHot, eps: float) -> Float[np.ndarray, "n k"]:
    """The leading solutions of Ba = μ(K² + ridge·I)a, in K's eigenbasis, scaled to aᵀKa = 1."""
    values, vectors = np.linalg.eigh(kernel)
    kept = values > eps * values[-1]
    values, vectors = values[kept, None], vectors[:, kept]
    whiten = (values**2 + _RIDGE) ** -0.5
    between = values * (vectors.T @ classes) / np.sqrt(classes.sum(0))
    leading = np.linalg.svd(whiten * between, full_matrices=False)[0][:, : classes.shape[1] - 1]
    solutions = whiten * leading
    return vectors @ (solutions / np.sqrt((values * solutions**2).sum(0)))


def _partial_least_squares(kernel: Kernel, classes: OneHot, eps: float) -> OneHot:
    """The coefficients U(TᵀKU)⁻¹TᵀY.

    The deflated Y is orthogonal to the earlier scores, so K itself never needs deflating.
    """
    targets = residual = _centred(classes)
    image = kernel @ residual
    scores = weights = np.empty((len(kernel), 0))
    for _ in range(classes.shape[1] - 1):
        strengths, mixtures = np.linalg.eigh(residual.T @ image)
        if strengths[-1] <= eps * np.trace(kernel):
            break
        score = image @ mixtures[:, -1:]
        score -= scores @ (scores.T @ score)
        score /= np.linalg.norm(score)
        scores = np.hstack([scores, score])
        weights = np.hstack([weights, residual @ mixtures[:, -1:]])
        loading = score.T @ residual
        residual, image = residual - score @ loading, image - kernel @ score @ loading
    return weights @ np.linalg.solve(scores.T @ kernel @ weights, scores.T @ targets)
