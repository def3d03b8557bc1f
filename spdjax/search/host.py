"""Search on the CPU's cores, straight from the index's own memory."""

from functools import partial

import numpy as np

from spdjax._kernels import attempt
from spdjax.distances import Scannable
from spdjax.search.queries import ByFormula
from spdjax.search.scan import ArrayScan
from spdjax.search.selection import FEW, Found, join, merge, nearest, run_length, smallest
from spdjax.threads import parallel_map, slices

BLOCK_BYTES = 2**26  # of codes searched at a time
WORK = 2**23  # distances held at a time, by all threads together
CACHED = 2**18  # distances that one thread aims to hold, so that they stay in its cache
THREADED = 12 * 2**20  # bytes compared, above which a second thread pays for waking it
# Bytes compared in one call, from which the kernels are clearly faster than NumPy. Loading them
# takes a good part of a second, once in a process, so smaller searches never do.
WORTH_KERNELS = 2**19


def search(queries: Scannable, codes: np.ndarray, k: int, allowed: np.ndarray | None) -> Found:
    """The `k` nearest allowed rows, or all if they are fewer. There is at least one."""
    best: list[Found] = []
    for block in slices(len(codes), BLOCK_BYTES // max(codes.shape[1], 16)):
        rows = None if allowed is None else np.flatnonzero(allowed[block])
        chosen = codes[block] if rows is None else codes[block].take(rows, axis=0)
        if len(chosen):
            distances, places = _search_block(queries, chosen, k)
            places = places.astype(np.int64) if rows is None else rows[places]
            best = [merge([*best, (distances, places + block.start)], k)]
    return best[0]


def distances(queries: Scannable, codes: np.ndarray) -> np.ndarray:
    """The whole (queries, rows) matrix."""

    def by_kernel() -> np.ndarray:
        from spdjax.search.kernels import KernelScan

        return KernelScan(queries, codes).minima(1)

    def by_numpy() -> np.ndarray:
        return _numpy_scan(queries, codes).minima(1)

    if isinstance(queries, ByFormula):
        blocks = slices(len(codes), queries.rows_at_once(codes.shape[1])) or [slice(0)]
        return np.hstack([queries.to(codes[block]) for block in blocks])
    return attempt(by_kernel, by_numpy) if _work(queries, codes) >= WORTH_KERNELS else by_numpy()


def _search_block(queries: Scannable, codes: np.ndarray, k: int) -> Found:
    """The engine depends on the type and the size of this search alone, never on earlier ones."""
    arguments = queries, codes, min(k, len(codes))
    if isinstance(queries, ByFormula):
        return _by_formula(queries, codes, k)
    if _work(queries, codes) < WORTH_KERNELS:
        return _by_numpy(*arguments)
    return attempt(partial(_by_kernel, *arguments), partial(_by_numpy, *arguments))


def _by_formula(queries: ByFormula, codes: np.ndarray, k: int) -> Found:
    best: list[Found] = []
    for block in slices(len(codes), queries.rows_at_once(codes.shape[1])):
        table, rows = smallest(queries.to(codes[block]), min(k, block.stop - block.start))
        best = [merge([*best, (table, rows + block.start)], k)]
    return best[0]


def _by_numpy(queries: Scannable, codes: np.ndarray, k: int) -> Found:
    tiles = slices(len(queries.entries), max(WORK // len(codes), 1))
    return join(nearest(_numpy_scan(queries.part(tile), codes), k, 1) for tile in tiles)


def _by_kernel(queries: Scannable, codes: np.ndarray, k: int) -> Found:
    from spdjax.search.kernels import LANES, THREADS, KernelScan
    from spdjax.search.rounding import nearest_by_tables

    count, select = len(queries.entries), nearest_by_tables if queries.entry_shape else nearest
    threads = THREADS if _work(queries, codes) >= THREADED else 1
    run = run_length(len(codes), k) if count * len(codes) > FEW else 1
    held = len(codes) // run + k * run  # by each query
    # Threads share out the queries in whole groups of lanes or, where that is uneven, the rows.
    groups = -(-count // LANES)
    even = groups % threads == 0 or groups > 8 * threads
    outer, inner = (threads, 1) if even and held * LANES * threads <= WORK else (1, threads)
    size = LANES * min(max(CACHED // (held * LANES), 1), -(-groups // outer))

    def task(tile: slice) -> Found:
        return select(KernelScan(queries.part(tile), codes, inner), k, run)

    return join(parallel_map(task, slices(count, min(size, max(WORK // held, 1))), outer))


def _numpy_scan(queries: Scannable, codes: np.ndarray) -> ArrayScan:
    queries, words = queries.in_words(codes)
    return ArrayScan(queries, words.T)


def _work(queries: Scannable, codes: np.ndarray) -> int:
    """The size of a search, in bytes compared."""
    return len(queries.entries) * codes.size * queries.cost
