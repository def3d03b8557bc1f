"""The labels that a method is fitted on."""

from typing import Any

import numpy as np
from jaxtyping import Shaped

from spdjax.data.sets import Sets


def checked_labels(sets: Sets, labels: Any) -> Shaped[np.ndarray, " n"]:
    """`labels`, or else those of the sets, once each is known to name a class."""
    labels = sets.labels if labels is None else labels
    if labels is None:
        raise ValueError("these sets have no labels: call fit(sets, labels)")
    if np.shape(labels) != (len(sets),):
        raise ValueError(
            f"there are {len(sets)} sets, but the labels have shape {np.shape(labels)}"
        )
    values = np.asarray(labels, object).tolist()
    for row, label in enumerate(values):
        if label is None or label != label or label == "":
            raise ValueError(f"{sets.describe(row)} has no label")
        if isinstance(label, str) != isinstance(values[0], str):
            raise TypeError(
                f"{sets.describe(row)} has label {label!r}, but set 0 has {values[0]!r}"
            )
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(
                f"{sets.describe(row)} has label {label}: labels are classes, not amounts"
            )
    array = np.asarray(labels)
    array = np.array(values) if array.dtype == object else array
    if array.dtype.kind not in "biufU":
        raise TypeError(f"labels must be numbers or strings, not {type(values[0]).__name__}")
    return array
