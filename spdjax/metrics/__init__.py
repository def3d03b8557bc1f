"""Accuracy, and retrieval metrics that average exactly over every order of tied items.

`distances` is a (queries, database) matrix, read one tile at a time: an array, a memory map, or
`Index.distances(queries)`, which computes each tile when it is read. An item is relevant to a query
if their labels are equal or, for (items, classes) matrices of 0 and 1, if they share a class.
"""

from spdjax.metrics.agreement import Calibration, accuracy, calibration, neighbor_recall
from spdjax.metrics.retrieval import (
    Score,
    mean_average_precision,
    mean_average_precision_at,
    precision_at,
    precision_recall_curve,
    precision_within,
    recall_at,
)

__all__ = [
    "Calibration",
    "Score",
    "accuracy",
    "calibration",
    "mean_average_precision",
    "mean_average_precision_at",
    "neighbor_recall",
    "precision_at",
    "precision_recall_curve",
    "precision_within",
    "recall_at",
]
