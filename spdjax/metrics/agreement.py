"""How well answers agree with the true ones, and whether they are as sure as they should be."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spdjax.arguments import require_positive


class Calibration(NamedTuple):
    """The lists have an entry for each range of confidence that holds any answers."""

    error: float  # the mean gap between confidence and accuracy, weighted by `counts`
    mean_confidence: float
    confidences: list[float]
    accuracies: list[float]
    counts: list[int]


def accuracy(predicted: ArrayLike, labels: ArrayLike) -> float:
    """The fraction of `predicted` labels that equal the true `labels`."""
    predicted, labels = np.asarray(predicted), np.asarray(labels)
    _require_pairs(predicted, labels, "accuracy needs one prediction for each label")
    return float(np.mean(np.equal(*numbered(predicted, labels))))


def calibration(confidence: ArrayLike, right: ArrayLike, bins: int = 10) -> Calibration:
    """The expected calibration error, from each answer's probability and whether it was right."""
    require_positive(bins=bins)
    confidence, right = np.asarray(confidence, float), np.asarray(right, float)
    _require_pairs(confidence, right, "calibration needs one probability for each answer")
    if not ((confidence >= 0) & (confidence <= 1) & np.isin(right, (0, 1))).all():
        raise ValueError("calibration needs probabilities from 0 to 1, and a bool for each answer")
    places = np.minimum(confidence * bins, bins - 1).astype(int)
    _, places, counts = np.unique(places, return_inverse=True, return_counts=True)
    said, found = (np.bincount(places, values) / counts for values in (confidence, right))
    error = float(np.average(np.abs(said - found), weights=counts))
    return Calibration(
        error, float(confidence.mean()), said.tolist(), found.tolist(), counts.tolist()
    )


def neighbor_recall(found: ArrayLike, neighbors: ArrayLike) -> float:
    """The mean fraction of a query's true `neighbors` among its `found` ids. -1 is padding."""
    found, neighbors = np.asarray(found), np.asarray(neighbors)
    if found.ndim != 2 or neighbors.ndim != 2 or len(found) != len(neighbors):
        raise ValueError(
            "found and true ids need one row for each query, but the shapes are "
            f"{found.shape} and {neighbors.shape}"
        )
    sides = [np.full(ids.shape, -1, np.int64) for ids in (found, neighbors)]
    real = found != -1, neighbors != -1
    sides[0][real[0]], sides[1][real[1]] = numbered(found[real[0]], neighbors[real[1]])
    given, wanted, either = map(_distinct, [*sides, np.hstack(sides)])
    if not wanted.any():
        raise ValueError("there are no true neighbours to find")
    return float(np.mean((given + wanted - either)[wanted > 0] / wanted[wanted > 0]))


def _require_pairs(first: np.ndarray, second: np.ndarray, need: str) -> None:
    if first.shape != second.shape or first.ndim != 1 or not first.size:
        raise ValueError(
            f"{need}, and at least one, but the shapes are {first.shape} and {second.shape}"
        )


def _distinct(ids: np.ndarray) -> np.ndarray:
    """How many different ids each row holds, besides -1."""
    ids = np.sort(ids)
    return np.count_nonzero((ids != -1) & (np.diff(ids, prepend=-1) != 0), axis=1)


def numbered(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays of labels as numbers, which are equal where the labels are."""
    if (first != first).any() or (second != second).any():
        raise ValueError("some labels are NaN: leave out the items that have no label")
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return first, second
    numbers: dict[object, int] = {}
    sides = first.tolist(), second.tolist()
    if len({isinstance(side[0], str) for side in sides if side}) > 1:
        raise TypeError(
            f"labels such as {sides[0][0]!r} and {sides[1][0]!r} can never be equal: give both "
            "sides as strings or both as numbers"
        )
    a, b = (np.array([numbers.setdefault(x, len(numbers)) for x in side]) for side in sides)
    return a, b
