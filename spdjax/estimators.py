"""`spdjax.fit` as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Shaped, UInt8
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from spdjax import codes, data, train


class SPDHashClassifier(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator
):
    """Classifies SPD matrices or image sets, and transforms them into binary codes.

    `X` is an array of matrices (n, d, d), as pyRiemann's `Covariances` gives, a list with one array
    (frames, ...) a set, or what `spdjax.data.load` returns.

    Args:
        bits: The length of a code.
        recipe: As in `spdjax.fit`, like `dims` and `epochs`. None leaves the choice to it.
        random_state: The seed, a NumPy `RandomState`, or None for another result each time.

    Attributes:
        hasher_: The trained `SetHasher`, for `spdjax.Index` and for saving.
        classes_: The labels, in the order of the columns of `predict_proba`.
    """

    def __init__(
        self,
        bits: int = 64,
        *,
        recipe: Any = None,
        dims: Sequence[int] | None = None,
        epochs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.bits = bits
        self.recipe = recipe
        self.dims = dims
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: data.SetsLike, y: ArrayLike | None = None) -> Self:
        """Train on the labels `y`, or else on those that loaded sets carry."""
        sets = _as_sets(X)
        if y is None and sets.labels is None:
            raise ValueError("these sets have no labels: call fit(X, y)")
        labels = column_or_1d(sets.labels if y is None else y, warn=True)
        check_classification_targets(labels)
        settings = {name: value for name, value in self.get_params().items() if value is not None}
        seed = settings.pop("random_state", None)
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.hasher_ = train.fit(sets, labels, seed=int(seed), **settings)
        self.classes_ = np.asarray(self.hasher_.classes).astype(labels.dtype)
        self._n_features_out = self.hasher_.bits
        return self

    def predict(self, X: data.SetsLike) -> Shaped[np.ndarray, " n"]:
        check_is_fitted(self)
        return np.asarray(self.hasher_.predict(_as_sets(X))).astype(self.classes_.dtype)

    def predict_proba(self, X: data.SetsLike) -> Float[np.ndarray, "n classes"]:
        check_is_fitted(self)
        return np.asarray(self.hasher_.predict_proba(_as_sets(X)))

    def transform(self, X: data.SetsLike) -> UInt8[np.ndarray, "n bits"]:
        """Each code as a row of 0 and 1, ready for `metric="hamming"`."""
        check_is_fitted(self)
        return codes.unpack(self.hasher_.encode(_as_sets(X)), self.hasher_.bits).astype(np.uint8)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _as_sets(X: Any) -> data.Sets:
    """Sets of unequal length may come as an array of objects, or as a pandas column."""
    ragged = getattr(X, "dtype", None) == np.dtype(object)
    return data.as_sets(list(X) if ragged else X)
