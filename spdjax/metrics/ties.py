"""A ranking as its groups of equally distant items, which is all that the metrics need of it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Real

Distances = Real[np.ndarray, "queries items"]
Relevant = Bool[np.ndarray, "queries items"]


class Ties(NamedTuple):
    """The groups of equally distant items that hold a relevant one, by query and then distance."""

    query: np.ndarray
    before: np.ndarray  # items at smaller distances
    size: np.ndarray
    hits: np.ndarray  # relevant items in the group

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum the groups' `values` for each query that has any groups."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.query, prepend=-1)))

    def hits_before(self) -> np.ndarray:
        running = np.cumsum(self.hits) - self.hits
        return running - running[np.searchsorted(self.query, self.query)]


def count_rows(mask: Relevant) -> Int[np.ndarray, " queries"]:
    """The same as `mask.sum(1)`, but several times faster."""
    return np.bitwise_count(np.packbits(mask, -1)).sum(1, np.intp)


def from_counts(
    size: Int[np.ndarray, "queries groups"], hits: Int[np.ndarray, "queries groups"]
) -> Ties:
    """The groups, given the numbers of items and of relevant items at each distance in turn."""
    kept = np.nonzero(hits)
    return Ties(kept[0], (size.cumsum(-1) - size)[kept], size[kept], hits[kept])


def from_distances(distances: Distances, relevant: Relevant, depth: int | None = None) -> Ties:
    """The groups, found by sorting. Items behind the first `depth` ranks may count as tied."""
    if depth is not None and 12 * depth <= distances.shape[1]:
        return _leading(distances, relevant, depth)
    groups = []
    for row, ranked, wanted in zip(distances, np.sort(distances), relevant, strict=True):
        levels = np.sort(row.compress(wanted))
        groups.append([ranked.searchsorted(levels), ranked.searchsorted(levels, "right")])
    query = np.repeat(np.arange(len(groups)), relevant.sum(-1))
    before, end = np.hstack(groups)
    first = np.flatnonzero(np.diff(query * distances.shape[1] + before, prepend=-1))
    hits = np.diff(first, append=len(query))
    return Ties(query[first], before[first], (end - before)[first], hits)


def _leading(distances: Distances, relevant: Relevant, depth: int) -> Ties:
    """Sort only a few more than the `depth` nearest items. All the rest form one last group."""
    count, width = distances.shape
    minima = distances[:, : width - width % (3 * depth)].reshape(count, -1, 3 * depth).min(1)
    near = np.flatnonzero(distances <= np.sort(minima)[:, depth - 1, None])
    query = (near // width).astype(np.min_scalar_type(count))  # a narrow type sorts faster
    order = distances.take(near).argsort()
    near = near[order[query[order].argsort(kind="stable")]]

    values = distances.take(near)
    group = np.r_[0, (values[1:] != values[:-1]).cumsum()]
    group -= group[query.searchsorted(np.arange(count, dtype=query.dtype))][query]
    groups = group.max() + 2
    bins = group + groups * query.astype(np.intp)
    size, hits = (
        np.bincount(some, minlength=count * groups).reshape(count, groups)
        for some in (bins, bins[relevant.take(near)])
    )
    size[:, -1] = width - size.sum(1)
    hits[:, -1] = count_rows(relevant) - hits.sum(1)
    return from_counts(size, hits)
