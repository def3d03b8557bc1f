"""Search on the CPU's cores, straight from the index's own memory."""

import numpy as np

from spdjax.distances import Lookup, Queries
from spdjax.search.queries import entries, in_words, part
from spdjax.search.scan import ArrayScan
from spdjax.search.selection import FEW, Found, join, merge, nearest, run_length
from spdjax.threads import parallel_map, slices

BLOCK_BYTES = 2**26  # of codes searched at a time
WORK = 2**23  # distances held at a time, by all threads together
CACHED = 2**18  # distances that one thread aims to hold, so that they stay in its cache
THREADED = 12 * 2**20  # bytes compared, above which a second thread pays for waking it
# Loading the kernels costs a good part of a second, and compiling them once a little more. NumPy
# does the scan until a call compares this many bytes, or earlier calls together have.
WORTH_KERNELS_AT_ONCE = 2**27
WORTH_KERNELS_OVER_TIME = 2**22

_compared = 0


def search(queries: Queries, codes: np.ndarray, k: int, allowed: np.ndarray | None) -> Found:
    """The `k` nearest allowed rows, or all if they are fewer. There is at least one."""
    compiled = _worth_kernels(queries, codes)
    best: list[Found] = []
    for block in slices(len(codes), BLOCK_BYTES // max(codes.shape[1], 16)):
        rows = None if allowed is None else np.flatnonzero(allowed[block])
        chosen = codes[block] if rows is None else codes[block].take(rows, axis=0)
        if len(chosen):
            distances, places = _search_block(queries, chosen, k, compiled)
            places = places.astype(np.int64) if rows is None else rows[places]
            best = [merge([*best, (distances, places + block.start)], k)]
    return best[0]


def distances(queries: Queries, codes: np.ndarray) -> np.ndarray:
    """The whole (queries, rows) matrix."""
    if not _worth_kernels(queries, codes):
        return _numpy_scan(queries, codes).minima(1)
    from spdjax.search.kernels import KernelScan

    return KernelScan(queries, codes).minima(1)


def _search_block(queries: Queries, codes: np.ndarray, k: int, compiled: bool) -> Found:
    k, count = min(k, len(codes)), len(entries(queries))
    if not compiled:
        tiles = slices(count, max(WORK // len(codes), 1))
        return join(nearest(_numpy_scan(part(queries, tile), codes), k, 1) for tile in tiles)
    from spdjax.search.kernels import LANES, THREADS, KernelScan
    from spdjax.search.rounding import nearest_by_tables

    select = nearest_by_tables if isinstance(queries, Lookup) else nearest
    threads = THREADS if _work(queries, codes) >= THREADED else 1
    run = run_length(len(codes), k) if count * len(codes) > FEW else 1
    held = len(codes) // run + k * run  # by each query
    # Threads share out the queries in whole groups of lanes or, where that is uneven, the rows.
    groups = -(-count // LANES)
    even = groups % threads == 0 or groups > 8 * threads
    outer, inner = (threads, 1) if even and held * LANES * threads <= WORK else (1, threads)
    size = LANES * min(max(CACHED // (held * LANES), 1), -(-groups // outer))

    def task(tile: slice) -> Found:
        return select(KernelScan(part(queries, tile), codes, inner), k, run)

    return join(parallel_map(task, slices(count, min(size, max(WORK // held, 1))), outer))


def _numpy_scan(queries: Queries, codes: np.ndarray) -> ArrayScan:
    queries, words = in_words(queries, codes)
    return ArrayScan(queries, words.T)


def _work(queries: Queries, codes: np.ndarray) -> int:
    """The bytes compared. Looking one up costs about as much as comparing eight."""
    return len(entries(queries)) * codes.size * (8 if isinstance(queries, Lookup) else 1)


def _worth_kernels(queries: Queries, codes: np.ndarray) -> bool:
    global _compared
    work = _work(queries, codes)
    worth = work >= WORTH_KERNELS_AT_ONCE or _compared >= WORTH_KERNELS_OVER_TIME
    _compared += work
    return worth and work > 0
