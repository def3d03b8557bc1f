"""The loops of the scan, which Numba compiles on first use and caches on disk.

The kernels release the GIL and start no threads, so they are safe beside any OpenMP runtime.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numba
import numpy as np

from spdjax._kernels.scan import instructions
from spdjax._kernels.switch import cached
from spdjax.devices import aligned
from spdjax.distances import Scannable
from spdjax.threads import parallel_map, slices

T = TypeVar("T")

least: Any = instructions.least
_compile = functools.partial(numba.njit, nogil=True)

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
LANES = 32  # queries that are scored side by side
MIN_LANES = 12  # fewer queries are scored one at a time
TABLE_BYTES = 2**19  # of the look-up tables of all lanes together, so that they stay in the cache
MOST_HELD = 2**23  # distances that all threads together may hold
BEST_HELD = 2**18  # distances that one thread aims to hold, so that they stay in its cache


class KernelScan(NamedTuple):
    """The distances from some queries to rows of codes, which the queries' kernel computes."""

    queries: Scannable
    codes: np.ndarray
    threads: int = 1

    @property
    def rows(self) -> int:
        return len(self.codes)

    def map_parts(self, fn: Callable[[Self], T], held: int) -> list[T]:
        """Apply `fn` to scans of a few queries each, given the distances `held` for each query.

        The threads take whole groups of queries. If that would be uneven, they divide the rows.
        """
        count, threads = len(self.queries.entries), self.threads
        groups = -(-count // LANES)
        even = groups % threads == 0 or groups > 8 * threads
        fits = held * LANES * threads <= MOST_HELD
        outer, inner = (threads, 1) if even and fits else (1, threads)
        size = LANES * min(max(BEST_HELD // (held * LANES), 1), -(-groups // outer))
        parts = [
            self._replace(queries=self.queries.part(some), threads=inner)
            for some in slices(count, min(size, max(MOST_HELD // held, 1)))
        ]
        return parallel_map(fn, parts, outer)

    def rounded(self) -> tuple[Self, np.ndarray] | None:
        """A scan of look-up tables rounded to 16 bits, which is twice as fast, or else None.

        It comes with each query's error: how wrong the difference between two distances may be.
        """
        tables = self.queries.entries
        if self.queries.kernel != "lookup" or len(tables) < MIN_LANES:
            return None
        low, high = tables.min(2).astype(float), tables.max(2).astype(float)
        unit = np.maximum((high - low).sum(1) / (2**16 - 2), np.finfo(float).tiny)
        rounded = ((tables - low[..., None]) / unit[:, None, None]).astype(np.uint16)
        # Each term loses less than one unit here. The exact sums are rounded too, to float32.
        own = np.finfo(np.float32).eps * np.maximum(high, -low).sum(1)
        error = tables.shape[1] * (1 + np.minimum(own, 2**16 * unit) / unit)
        return self._replace(queries=self.queries.holding(rounded)), error

    def minima(self, run: int) -> np.ndarray:
        """Each query's least distance in each run of `run` consecutive rows."""
        count = len(self.queries.entries)
        if run == 1:
            return self.rescore(np.zeros((count, 1), np.int64), self.rows)
        queries, words = self._operands()
        lanes = LANES if count >= MIN_LANES else 1
        while lanes > 8 and lanes * queries[0].nbytes > TABLE_BYTES:
            lanes //= 2
        groups = _interleaved(queries, lanes)
        runs = -(-self.rows // run)
        out = np.empty((len(groups), runs, lanes), self.queries.upper_bound.dtype)
        kernel = _minima(self.queries.kernel, queries.dtype, words.shape[1], lanes)

        def scan(some: slice) -> None:
            kernel(groups, words, run, some.start, some.stop, out)

        parallel_map(scan, slices(runs, -(-runs // self.threads)), self.threads)
        return np.ascontiguousarray(out.swapaxes(1, 2).reshape(-1, runs)[:count])

    def rescore(self, runs: np.ndarray, run: int) -> np.ndarray:
        """The distance to every row of each query's chosen `runs`, side by side."""
        queries, words = self._operands()
        out = np.empty((len(runs), runs.shape[1] * run), self.queries.upper_bound.dtype)
        kernel = _rescore(self.queries.kernel, queries.dtype, words.shape[1])
        kernel(queries, words, runs.astype(np.int64), run, self.queries.upper_bound, out)
        return out

    def _operands(self) -> tuple[np.ndarray, np.ndarray]:
        widened, words = self.queries.in_words(self.codes)
        # Numba compiles again for writable arrays, so both are always passed as read-only.
        queries = np.ascontiguousarray(widened.entries).reshape(len(widened.entries), -1)
        words = words.view()
        queries.flags.writeable = words.flags.writeable = False
        return queries, words


def _interleaved(queries: np.ndarray, lanes: int) -> np.ndarray:
    """The queries as (groups, entries, lanes), aligned so that no load spans two cache lines."""
    if lanes == 1:
        return queries[..., None]
    queries = np.concatenate([queries, queries[:1].repeat(-len(queries) % lanes, 0)])
    groups = aligned((len(queries) // lanes, queries.shape[1], lanes), queries.dtype)
    groups[...] = queries.reshape(-1, lanes, queries.shape[1]).swapaxes(1, 2)
    return groups


@functools.cache
def _minima(kind: str, entry: np.dtype, width: int, lanes: int) -> Callable[..., None]:
    def minima(groups: Any, words: Any, run: int, first: int, last: int, out: Any) -> None:
        for group in range(len(groups)):
            queries = groups[group]
            for j in range(first, last):
                stop = min((j + 1) * run, len(words))
                best = least(kind, width, lanes, queries, words, j * run, stop)
                for lane in range(lanes):
                    out[group, j, lane] = best[lane]

    return cached(_compile, minima, kind, entry, width, lanes)


@functools.cache
def _rescore(kind: str, entry: np.dtype, width: int) -> Callable[..., None]:
    def rescore(queries: Any, words: Any, runs: Any, run: int, bound: Any, out: Any) -> None:
        for q in range(len(runs)):
            query = queries[q]
            for j in range(runs.shape[1]):
                start, scores = runs[q, j] * run, out[q, j * run :]
                real = min(run, len(words) - start)
                for i in range(real):
                    scores[i] = least(kind, width, 1, query, words, start + i, start + i + 1)[0]
                for i in range(real, run):
                    scores[i] = bound

    return cached(_compile, rescore, kind, entry, width)
