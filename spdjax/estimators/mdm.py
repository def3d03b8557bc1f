"""Classification by the minimum distance to the mean (Barachant et al. 2012)."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from spdjax import data, geometry
from spdjax.data.labels import checked_weights
from spdjax.estimators.matrices import MatrixEstimator, Metric, each, mean


class MDM(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, MatrixEstimator):
    """Gives each SPD matrix the class whose mean is nearest.

    Args:
        metric: A name from `spdjax.geometry` or pyRiemann, or a dict of one for the "mean" and one
            for the "distance".

    Attributes:
        classes_: The labels that have any weight.
        covmeans_: The mean of each class.
    """

    def __init__(self, metric: Metric = "riemann") -> None:
        self.metric = metric

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, labels = self._checked(X, fitting=True), column_or_1d(y, warn=True)
        check_consistent_length(x, labels)
        check_classification_targets(labels)
        weights, metric = checked_weights(data.Matrices(x), sample_weight), self._metric("mean")
        self.classes_ = np.unique(labels[weights > 0])
        members = labels == self.classes_[:, None]
        self.covmeans_ = np.stack([mean(x[rows], metric, weights[rows]) for rows in members])
        self._n_features_out = len(self.classes_)
        return self

    def transform(self, X: ArrayLike) -> Float[np.ndarray, "n classes"]:
        """The distance to the mean of each class."""
        return each(_distances, self._checked(X), self.covmeans_, self._metric("distance"))

    def predict(self, X: ArrayLike) -> Shaped[np.ndarray, " n"]:
        nearest = np.asarray(self.transform(X)).argmin(-1)
        return self.classes_[nearest]

    def predict_proba(self, X: ArrayLike) -> Float[np.ndarray, "n classes"]:
        """The softmax of the negated squared distances."""
        return softmax(-np.square(np.asarray(self.transform(X))), -1)


@partial(jax.jit, static_argnums=2)
def _distances(x: Float[Array, "n d d"], means: Float[Array, "c d d"], metric: str) -> Array:
    if metric == "euclid":
        return jnp.linalg.matrix_norm(x[:, None] - means)
    return geometry.pairwise(means, x, metric).T
