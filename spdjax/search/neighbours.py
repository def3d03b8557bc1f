"""Answers that are built on the k nearest neighbours: radius search, votes and re-ranking."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from spdjax.distances import Scannable
from spdjax.search.queries import batch_size
from spdjax.search.selection import Found, padding, take
from spdjax.threads import slices

FIRST_TRY, GROWTH = 128, 4  # a radius search starts at this k, and multiplies it by this


def within(
    search: Callable[[Scannable, int], Found], queries: Scannable, radius: float, k: int = FIRST_TRY
) -> list[Found]:
    """Each query's items up to `radius`. It searches with a larger k until it passes the radius."""
    distances, ids = search(queries, k)
    counts = (distances <= radius).sum(-1)
    found = [(distances[q, :n].copy(), ids[q, :n].copy()) for q, n in enumerate(counts)]
    unfinished = np.flatnonzero(counts == k)
    for some in slices(len(unfinished), batch_size(k * GROWTH)):
        again = within(search, queries.part(unfinished[some]), radius, k * GROWTH)
        for q, result in zip(unfinished[some], again, strict=True):
            found[q] = result
    return found


def vote(labels: np.ndarray) -> np.ndarray:
    """The commonest label in each row and, of equally common ones, the first."""
    _, ballots = np.unique(labels, return_inverse=True)
    ballots += labels.size * np.arange(len(labels))[:, None]  # so that each row is counted apart
    _, ballots, votes = np.unique(ballots, return_inverse=True, return_counts=True)
    return take(labels, votes[ballots].argmax(-1, keepdims=True))[:, 0]


def reordered(ids: np.ndarray, distances: ArrayLike, k: int) -> Found:
    """The `k` best of a shortlist by new `distances`. Ties keep the shortlist's order."""
    distances = np.asarray(distances)
    if distances.dtype.kind not in "iuf":  # bfloat16
        distances = distances.astype(np.float32)
    if distances.shape != ids.shape:
        raise ValueError(f"finer must return distances of shape {ids.shape}, not {distances.shape}")
    if (unknown := np.isnan(distances)).any():
        raise ValueError(f"finer returned NaN for query {np.argwhere(unknown)[0, 0]}")
    order = np.argsort(distances, kind="stable")[:, :k]
    return take(distances, order), take(ids, order)


def padded(found: Found, k: int) -> Found:
    """Pad to `k` results per query. String ids become objects, so that -1 can stand among them."""
    distances, ids = found
    ids = ids.astype(object) if ids.dtype.kind == "U" else ids
    if short := k - ids.shape[1]:
        distances, ids = (
            np.hstack([x, np.full((len(x), short), filler, x.dtype)])
            for x, filler in [(distances, padding(distances.dtype)), (ids, -1)]
        )
    return distances, ids
