"""Search on the CPU's cores, straight from the index's own memory."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spdjax.distances import Lookup, Queries
from spdjax.search.queries import entries, in_words, part, slices
from spdjax.search.scan import ArrayScan
from spdjax.search.selection import Found, Scan, merge, nearest, run_length

BLOCK_BYTES = 2**26  # of codes searched at a time
WORK = 2**22  # distances held at a time, by all threads together
THREADED = 2**21  # bytes compared, above which a second thread pays for waking it
# Loading the kernels costs a good part of a second, and compiling them once a little more. NumPy
# does the scan until a call compares this many bytes, or earlier calls together have.
WORTH_KERNELS_AT_ONCE = 2**27
WORTH_KERNELS_OVER_TIME = 2**22

_compared = 0


def search(queries: Queries, codes: np.ndarray, k: int, allowed: np.ndarray | None) -> Found:
    """The `k` nearest allowed rows, of which there are at least `k`."""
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
    return _scan(queries, codes, _worth_kernels(queries, codes)).minima(1)


def _search_block(queries: Queries, codes: np.ndarray, k: int, compiled: bool) -> Found:
    count, threads = len(entries(queries)), 1
    if compiled and count * codes.size >= THREADED:
        from spdjax.search.kernels import THREADS as threads
    # Threads share out the queries in whole groups of lanes or, if those are too few, the rows.
    groups = -(-count // 32)
    even = groups % threads == 0 or groups > 8 * threads
    shares = slices(len(codes), len(codes) if even else max(-(-len(codes) // threads), 2**12))
    rows = shares[0].stop
    run = run_length(rows, k) if compiled else 1
    size = max(WORK // (threads * (rows // run + k * run)), 1)
    if size > 32:
        size = 32 * min(size // 32, -(-groups * len(shares) // threads))

    def task(tile: slice, share: slice) -> Found:
        scan = _scan(part(queries, tile), codes[share], compiled)
        distances, places = nearest(scan, min(k, scan.rows), run)
        return distances, places + share.start

    tasks = [(tile, share) for tile in slices(count, size) for share in shares]

    def work(thread: int) -> list[Found]:
        return [task(*t) for t in tasks[thread::threads]]

    others = [
        _pool(os.getpid(), threads).submit(work, t) for t in range(1, min(threads, len(tasks)))
    ]
    done = [work(0), *(other.result() for other in others)]
    found = [done[i % threads][i // threads] for i in range(len(tasks))]
    tiles = [merge(found[tile], k) for tile in slices(len(found), len(shares))]
    distances, places = (np.concatenate(column) for column in zip(*tiles, strict=True))
    return distances, places


def _scan(queries: Queries, codes: np.ndarray, compiled: bool) -> Scan:
    if compiled:
        from spdjax.search.kernels import KernelScan

        return KernelScan(queries, codes)
    queries, words = in_words(queries, codes)
    return ArrayScan(queries, words.T)


def _worth_kernels(queries: Queries, codes: np.ndarray) -> bool:
    global _compared
    work = len(entries(queries)) * codes.size * (8 if isinstance(queries, Lookup) else 1)
    worth = work >= WORTH_KERNELS_AT_ONCE or _compared >= WORTH_KERNELS_OVER_TIME
    _compared += work
    return worth


@functools.cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """The helpers of the calling thread. A forked process needs its own."""
    return ThreadPoolExecutor(threads - 1, "spdjax-search")
