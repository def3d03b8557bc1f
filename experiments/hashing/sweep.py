"""Fit each method at each code length, and score it under each of its distances."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.hashing.problem import Problem
from spdjax import Index, encoders, metrics


class Method(NamedTuple):
    encoder: Any
    distances: dict[str, dict[str, bool]]  # the encoder's fields that select each distance
    options: dict[str, Any] | None = None
    allows: Callable[[int, int], bool] = lambda bits, columns: True


def _quantiser(encoder: Any, **options: Any) -> Method:
    distances = {"asymmetric": {"symmetric": False}, "symmetric": {"symmetric": True}}
    return Method(
        encoder, distances, options, lambda bits, columns: bits % 8 == 0 and bits <= 8 * columns
    )


_HAMMING: dict[str, dict[str, bool]] = {"Hamming": {}}

METHODS = {
    "LSH": Method(encoders.LSH, _HAMMING),
    "SKLSH": Method(encoders.SKLSH, _HAMMING),
    "Spectral": Method(encoders.SpectralHashing, _HAMMING),
    "ITQ": Method(encoders.ITQ, _HAMMING, allows=operator.le),
    "ICA": Method(encoders.ICAHashing, _HAMMING, allows=operator.le),
    "RMMH": Method(encoders.RMMH, _HAMMING),
    "Spherical": Method(
        encoders.SphericalHashing, {"spherical": {}, "Hamming": {"plain_hamming": True}}
    ),
    "PQ": _quantiser(encoders.PQ),
    "OPQ": _quantiser(encoders.OPQ),
    "DPQ": _quantiser(encoders.DPQ),
    "DOPQ": _quantiser(encoders.DPQ, rotate=True),
}

RECALL_AT = 10


def score(
    method: Method, bits: int, problem: Problem, neighbours: np.ndarray, k: int, seed: int
) -> dict[str, dict[str, float]]:
    """The mAP and the recall under each distance. It is empty if `bits` is not allowed."""
    if not method.allows(bits, problem.database.shape[1]):
        return {}
    encoder = method.encoder.fit(jax.random.key(seed), problem.train, bits, **method.options or {})
    codes, scores = encoder.encode(problem.database), {}
    for name, fields in method.distances.items():
        index = Index(encoder.replace(**fields))
        index.add_codes(codes)
        distances = index.distances(problem.queries)
        _, found = index.search(problem.queries, RECALL_AT)
        scores[name] = {
            "mAP": float(metrics.mean_average_precision(distances, neighbors=neighbours[:, :k])),
            "recall": metrics.neighbor_recall(found, neighbours[:, :RECALL_AT]),
        }
    return scores
