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

from spdjax import codes, data, losses, train


class SPDHashClassifier(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator
):
    """Classifies SPD matrices or image sets, and transforms them into binary codes.

    `X` is an array of matrices (n, d, d), as pyRiemann's `Covariances` gives, a list with one array
    (frames, ...) for each set, or what `spdjax.data.load` returns.

    Args:
        bits: The length of a code. By default, the recipe's, which is 64.
        recipe: A name or a `Recipe`, as in `spdjax.fit`. The parameters that follow it are the
            fields of `KernelRecipe` and `PaperRecipe`, and None leaves one to the recipe.
        random_state: The seed, a NumPy `RandomState`, or None for another result each time.

    Attributes:
        hasher_: The trained `SetHasher`, for `spdjax.Index` and for saving.
        classes_: The labels, in the order of the columns of `predict_proba`.
        n_features_in_: The width of a matrix, or the features of a frame.
    """

    def __init__(
        self,
        bits: int | None = None,
        *,
        recipe: Any = None,
        dims: Sequence[int] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        keep_mean: bool | None = None,
        anchors: int | None = None,
        sharpness: float | None = None,
        class_bits: int | None = None,
        eps: float | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        pair_reduction: losses.Reduction | None = None,
        hashing: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.bits = bits
        self.recipe = recipe
        self.dims = dims
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.keep_mean = keep_mean
        self.anchors = anchors
        self.sharpness = sharpness
        self.class_bits = class_bits
        self.eps = eps
        self.alpha = alpha
        self.beta = beta
        self.pair_reduction = pair_reduction
        self.hashing = hashing
        self.random_state = random_state

    def fit(
        self,
        X: data.SetsLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on the labels `y`, or else on those that loaded sets carry. See `spdjax.fit`."""
        sets = _as_sets(X)
        if y is None and sets.labels is None:
            raise ValueError(
                "these sets have no labels: fit requires y to be passed, but the target y is None"
            )
        labels = column_or_1d(sets.labels if y is None else y, warn=True)
        check_classification_targets(labels)
        settings = {name: value for name, value in self.get_params().items() if value is not None}
        seed = settings.pop("random_state", None)
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        self.hasher_ = train.fit(
            sets, labels, sample_weight=weights, groups=groups, seed=int(seed), **settings
        )
        self.classes_ = self.hasher_.classes.astype(labels.dtype)
        self.n_features_in_ = sets.features
        self._n_features_out = self.hasher_.bits
        return self

    def predict(self, X: data.SetsLike) -> Shaped[np.ndarray, " n"]:
        sets = self._checked(X)
        return self.hasher_.predict(sets).astype(self.classes_.dtype)

    def predict_proba(self, X: data.SetsLike) -> Float[np.ndarray, "n classes"]:
        sets = self._checked(X)
        return self.hasher_.predict_proba(sets)

    def decision_function(self, X: data.SetsLike) -> Float[np.ndarray, "n ..."]:
        """The logit of each class. With two classes, the log odds of the second."""
        sets = self._checked(X)
        logits = self.hasher_.decision_function(sets)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def transform(self, X: data.SetsLike) -> UInt8[np.ndarray, "n bits"]:
        """Each code as a row of 0 and 1, ready for `metric="hamming"`."""
        sets = self._checked(X)
        return codes.unpack(self.hasher_.encode(sets), self.hasher_.bits).astype(np.uint8)

    def _checked(self, X: data.SetsLike) -> data.Sets:
        check_is_fitted(self)
        sets = _as_sets(X)
        if sets.features != self.hasher_.network.width:
            raise ValueError(
                f"X has {sets.features} features, but {type(self).__name__} is expecting "
                f"{self.hasher_.network.width} features as input"
            )
        return sets

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _as_sets(X: Any) -> Any:
    """Sets of unequal length may come as an array of objects, or as a pandas column."""
    if isinstance(X, data.PatchSets):  # `spdjax.fit` reads both of their matrices
        return X
    ragged = getattr(X, "dtype", None) == np.dtype(object)
    return data.as_sets(list(X) if ragged else X)
