"""Whether a classifier is right as often as it says."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Calibration(NamedTuple):
    """The lists have an entry for each range of confidence that holds any answers."""

    error: float  # the mean gap between confidence and accuracy, weighted by `counts`
    mean_confidence: float
    confidences: list[float]
    accuracies: list[float]
    counts: list[int]


def calibration(confidence: ArrayLike, right: ArrayLike, bins: int = 10) -> Calibration:
    """The expected calibration error, from each answer's probability and whether it was right."""
    confidence, right = np.asarray(confidence, float), np.asarray(right, bool)
    if confidence.shape != right.shape or right.ndim != 1 or not right.size:
        raise ValueError(
            "calibration needs one probability for each of at least one answer, but the shapes "
            f"are {confidence.shape} and {right.shape}"
        )
    if not ((confidence >= 0) & (confidence <= 1)).all():
        raise ValueError("calibration needs probabilities from 0 to 1")
    places = np.minimum(confidence * bins, bins - 1).astype(int)
    _, places, counts = np.unique(places, return_inverse=True, return_counts=True)
    said, found = (np.bincount(places, values) / counts for values in (confidence, right))
    error = float(np.average(np.abs(said - found), weights=counts))
    return Calibration(
        error, float(confidence.mean()), said.tolist(), found.tolist(), counts.tolist()
    )
