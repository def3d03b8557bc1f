"""The labels, weights and groups that a method is fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped

from spdjax.data.sets import Sets


def checked_labels(sets: Sets, labels: Any) -> Shaped[np.ndarray, " n"]:
    """The given `labels`, or else those of the sets. Each must be a whole number or a string."""
    labels = sets.labels if labels is None else labels
    if labels is None:
        raise ValueError("these sets have no labels: call fit(sets, labels)")
    return _categories(sets, labels, "label")


def checked_groups(sets: Sets, groups: Any) -> Shaped[np.ndarray, " n"] | None:
    """The given `groups`, or else those of the sets. Each must be a whole number or a string."""
    groups = getattr(sets, "groups", None) if groups is None else groups
    return None if groups is None else _categories(sets, groups, "group")


def checked_weights(sets: Sets, weights: Any) -> Float[np.ndarray, " n"]:
    """The given `weights`, which must be finite and not negative. By default, all are 1."""
    if weights is None:
        return np.ones(len(sets))
    _require_one_each(sets, weights, "weight")
    weights = np.array(np.asarray(weights).tolist())
    if weights.dtype.kind not in "biuf":
        raise TypeError(f"weights must be real numbers, not {weights.dtype}")
    for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
        raise ValueError(
            f"{sets.describe(row)} has weight {weights[row]}: weights must be finite and at least 0"
        )
    if not weights.any():
        raise ValueError("every weight is zero, so there is nothing to learn from")
    return weights.astype(float)


def weighted_sets(
    sets: Sets, labels: Any, weights: Any, groups: Any
) -> tuple[Sets, np.ndarray, np.ndarray, np.ndarray | None]:
    """The sets whose weight is above 0, with their checked labels, weights and groups."""
    weights = checked_weights(sets, weights)
    if not weights.all():
        kept = np.flatnonzero(weights)

        def kept_part(column: Any, noun: str) -> Any:
            _require_one_each(sets, column, noun)
            return np.asarray(column, None if hasattr(column, "dtype") else object)[kept]

        labels = None if labels is None else kept_part(labels, "label")
        groups = None if groups is None else kept_part(groups, "group")
        sets, weights = sets.take(kept), weights[kept]
        if sets.names is None:  # so that a message still points to the right set
            sets = replace(sets, names=np.array([f"set {row} of those given" for row in kept]))
    return sets, checked_labels(sets, labels), weights, checked_groups(sets, groups)


def _categories(sets: Sets, column: Any, noun: str) -> Shaped[np.ndarray, " n"]:
    """An array of whole numbers or of strings, with none missing."""
    _require_one_each(sets, column, noun)
    values = np.asarray(column, object).tolist()
    for row, value in enumerate(values):
        if value is None or value != value or value == "":
            raise ValueError(f"{sets.describe(row)} has no {noun}")
        if isinstance(value, str) != isinstance(values[0], str):
            raise TypeError(
                f"{sets.describe(row)} has {noun} {value!r}, but set 0 has {values[0]!r}"
            )
        if isinstance(value, float) and not value.is_integer():
            raise ValueError(
                f"{sets.describe(row)} has {noun} {value}: {noun}s are classes, not amounts"
            )
    array = np.asarray(column)
    array = np.array(values) if array.dtype == object else array
    if array.dtype.kind not in "biufU":
        raise TypeError(f"{noun}s must be numbers or strings, not {type(values[0]).__name__}")
    return array


def _require_one_each(sets: Sets, column: Any, noun: str) -> None:
    if np.shape(column) != (len(sets),):
        raise ValueError(
            f"there are {len(sets)} sets, but the {noun}s have shape {np.shape(column)}"
        )
