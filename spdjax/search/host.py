"""Search on the CPU's cores, straight from the index's own memory.

A large search uses a compiled scan if its queries have one. Every other search evaluates the
queries' own formula in NumPy, and gets the same result.
"""

from functools import partial
from typing import Any

import numpy as np

from spdjax._kernels import with_scan
from spdjax.distances import Scannable
from spdjax.search.selection import (
    Found,
    join,
    merge,
    nearest,
    nearest_among,
    run_length,
    smallest,
)
from spdjax.threads import slices

BLOCK_BYTES = 2**26  # of the codes that are searched at a time


def search(queries: Scannable, codes: np.ndarray, k: int, allowed: np.ndarray | None) -> Found:
    """The `k` nearest allowed rows, or all if they are fewer. At least one must be allowed."""
    best: list[Found] = []
    for block in slices(len(codes), BLOCK_BYTES // max(codes.shape[1], 16)):
        rows = None if allowed is None else np.flatnonzero(allowed[block])
        chosen = codes[block] if rows is None else codes[block].take(rows, axis=0)
        if len(chosen):
            plain = partial(_by_formula, queries, chosen, k)
            distances, places = with_scan(queries, chosen, partial(_by_kernel, k=k), plain)
            places = places.astype(np.int64) if rows is None else rows[places]
            best = [merge([*best, (distances, places + block.start)], k)]
    return best[0]


def distances(queries: Scannable, codes: np.ndarray) -> np.ndarray:
    """The whole (queries, rows) matrix of distances."""

    def by_formula() -> np.ndarray:
        blocks = slices(len(codes), queries.rows_at_once(codes.shape[1])) or [slice(0)]
        return np.hstack([queries.table(codes[block]) for block in blocks])

    return with_scan(queries, codes, lambda scan: scan.minima(1), by_formula)


def _by_formula(queries: Scannable, codes: np.ndarray, k: int) -> Found:
    best: list[Found] = []
    for block in slices(len(codes), queries.rows_at_once(codes.shape[1])):
        least, rows = smallest(queries.table(codes[block]), min(k, block.stop - block.start))
        best = [merge([*best, (least, rows + block.start)], k)]
    return best[0]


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
    kept = k + k // 4 + 6
    if 8 * kept * run <= scan.rows and (rounded := scan.rounded()):
        rough, error = rounded
        least, runs = smallest(rough.minima(run), kept + 1)
        if (least[:, kept] - least[:, k - 1] > error).all():
            return nearest_among(scan, runs[:, :kept], k, run)
    return nearest(scan, k, run)
