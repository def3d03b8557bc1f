"""SPD matrices as vectors in the tangent space at their mean (Barachant et al. 2012)."""

from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from spdjax import data, geometry, linalg
from spdjax.data.labels import checked_weights
from spdjax.estimators.matrices import MatrixEstimator, Metric, Stack, each, mean


class TangentSpace(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MatrixEstimator):
    """Turns SPD matrices into d(d + 1)/2 features, for any model of vectors.

    As in pyRiemann, the features are `vech(logm(M^-½ X M^-½))` at the mean M in the
    affine-invariant metric, and `vech(log_map(X, M))` in the others.

    Args:
        metric: A name from `spdjax.geometry` or pyRiemann, or a dict of one for the "mean" and one
            for the "map".
        tsupdate: Make `transform` use the mean of the matrices that it is given.

    Attributes:
        reference_: The mean of the training matrices.
    """

    def __init__(self, metric: Metric = "riemann", tsupdate: bool = False) -> None:
        self.metric = metric
        self.tsupdate = tsupdate

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        return self._fit(self._checked(X, fitting=True), sample_weight)

    def fit_transform(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Float[np.ndarray, "n features"]:
        x = self._checked(X, fitting=True)
        return each(_vectors, x, self._fit(x, sample_weight).reference_, self._metric("map"))

    def transform(self, X: ArrayLike) -> Float[np.ndarray, "n features"]:
        x = self._checked(X)
        if self.tsupdate and len(x) < 2:
            raise ValueError("tsupdate needs several matrices: one alone would give only zeros")
        reference = mean(x, self._metric("mean")) if self.tsupdate else self.reference_
        return each(_vectors, x, reference, self._metric("map"))

    def inverse_transform(self, X: ArrayLike) -> Stack:
        """The matrices whose features at `reference_` are the rows of `X`."""
        check_is_fitted(self)
        vectors = check_array(X, dtype=[np.float64, np.float32])
        if vectors.shape[1] != self._n_features_out:
            raise ValueError(f"expected {self._n_features_out} features, got {vectors.shape[1]}")
        return each(_matrices, vectors, self.reference_, self._metric("map"))

    def _fit(self, x: Stack, sample_weight: ArrayLike | None) -> Self:
        weights = checked_weights(data.Matrices(x), sample_weight)
        self.reference_ = mean(x, self._metric("mean"), weights)
        self._n_features_out = x.shape[-1] * (x.shape[-1] + 1) // 2
        return self


@partial(jax.jit, static_argnums=2)
def _vectors(x: Float[Array, "n d d"], base: Float[Array, "d d"], metric: str) -> Array:
    if metric == "airm":
        return geometry.tangent_features(x, base)
    return linalg.vech(x - base if metric == "euclid" else geometry.log_map(x, base, metric))


@partial(jax.jit, static_argnums=2)
def _matrices(vectors: Float[Array, "n k"], base: Float[Array, "d d"], metric: str) -> Array:
    v = linalg.unvech(vectors)
    if metric == "airm":
        return linalg.congruence(linalg.expm(v), linalg.sqrtm(base))
    return base + v if metric == "euclid" else geometry.exp_map(v, base, metric)
