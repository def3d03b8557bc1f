"""Search on the CPU's cores, straight from the index's own memory.

A large search uses a compiled scan if its queries have one. Every other search evaluates the
queries' own formula in NumPy, and gets the same result.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from spdjax._kernels import with_scan
from spdjax.distances import Scannable
from spdjax.search.selection import Found, join, merge, nearest, nearest_among, run_length, smallest
from spdjax.threads import slices

BLOCK_BYTES = 2**26  # of the codes that are searched at a time


class DistanceMatrix:
    """The (queries, items) distances. A slice `[a:b, c:d]` is computed when it is read."""

    def __init__(self, queries: Scannable, codes: np.ndarray) -> None:
        self._queries, self._codes = queries, np.asarray(codes)
        self.shape = (len(queries.entries), len(codes))

    def __getitem__(self, tile: tuple[slice, slice]) -> np.ndarray:
        if not isinstance(tile, tuple) or [type(axis) for axis in tile] != [slice, slice]:
            raise TypeError("read distances by two slices, [a:b, c:d], or whole with np.asarray")
        return distances(self._queries.part(tile[0]), np.ascontiguousarray(self._codes[tile[1]]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:, :], dtype)


def distances(queries: Scannable, codes: np.ndarray) -> np.ndarray:
    """The whole (queries, rows) matrix of distances."""

    def by_formula() -> np.ndarray:
        return np.hstack([table for _, table in _tables(queries, codes)])

    return with_scan(queries, codes, lambda scan: scan.minima(1), by_formula)


def search(queries: Scannable, codes: np.ndarray, k: int, allowed: np.ndarray | None) -> Found:
    """The `k` nearest allowed rows, or all if they are fewer. At least one must be allowed."""

    def of_block(block: slice) -> Found:
        rows = None if allowed is None else np.flatnonzero(allowed[block])
        chosen = codes[block] if rows is None else codes[block].take(rows, axis=0)
        plain = partial(_by_formula, queries, chosen, k)
        least, places = with_scan(queries, chosen, partial(_by_kernel, k=k), plain)
        return least, np.int64(block.start) + (places if rows is None else rows[places])

    blocks = slices(len(codes), BLOCK_BYTES // max(codes.shape[1], 16))
    return merge((of_block(x) for x in blocks if allowed is None or allowed[x].any()), k)


def _tables(queries: Scannable, codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The formula's distances to a few codes at a time, each with the row of its first code."""
    for block in slices(len(codes), queries.rows_at_once(codes.shape[1])) or [slice(0, 0)]:
        yield block.start, queries.table(codes[block])


def _by_formula(queries: Scannable, codes: np.ndarray, k: int) -> Found:
    found = ((first, *smallest(table, k)) for first, table in _tables(queries, codes))
    return merge(((least, first + rows) for first, least, rows in found), k)


def _by_kernel(scan: Any, k: int) -> Found:
    k = min(k, scan.rows)
    run = run_length(scan.rows, k)
    held = scan.rows // run + k * run  # the distances that each query needs at a time
    return join(scan.map_parts(partial(_nearest, k=k, run=run), held))


def _nearest(scan: Any, k: int, run: int) -> Found:
    """The same result as `nearest`, found sooner if the scan has a quicker, rounded form.

    Rounded distances only choose the runs that are scored exactly, and a few spare runs are kept.
    That is safe if the best dropped run trails the k-th best by more than rounding can explain.
    """
    kept, rescore = k + k // 4 + 6, partial(scan.rescore, run=run)
    if 8 * kept * run <= scan.rows and (rounded := scan.rounded()):
        rough, error = rounded
        least, runs = smallest(rough.minima(run), kept + 1)
        if (least[:, kept] - least[:, k - 1] > error).all():
            return nearest_among(runs[:, :kept], rescore, k, run)
    return nearest(scan.minima(run), rescore, k, run)
