"""The innermost scan of the CPU, compiled by Numba on first use and cached on disk.

The kernels release the GIL and start no threads, so they are safe beside any OpenMP runtime.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from spdjax._kernels import cached
from spdjax.devices import aligned
from spdjax.distances import Scannable
from spdjax.search import instructions
from spdjax.threads import parallel_map, slices

least: Any = instructions.least
_compile = functools.partial(numba.njit, nogil=True)

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
LANES = 32  # queries that are scored side by side
MIN_LANES = 12  # fewer queries are scored one at a time
TABLE_BYTES = 2**19  # of the look-up tables of all lanes, which should fit in the cache


class KernelScan(NamedTuple):
    """The compiled equal of `ArrayScan`."""

    queries: Scannable
    codes: np.ndarray
    threads: int = 1

    @property
    def rows(self) -> int:
        return len(self.codes)

    def minima(self, run: int) -> np.ndarray:
        count = len(self.queries.entries)
        if run == 1:
            return self.rescore(np.zeros((count, 1), np.int64), self.rows)
        queries, words = self._operands()
        lanes = LANES if count >= MIN_LANES else 1
        while lanes > 8 and lanes * queries[0].nbytes > TABLE_BYTES:
            lanes //= 2
        groups = _interleaved(queries, lanes)
        runs = -(-self.rows // run)
        out = np.empty((len(groups), runs, lanes), self.queries.far.dtype)
        kernel = _minima(self.queries.kernel, queries.dtype, words.shape[1], lanes)

        def scan(share: slice) -> None:
            kernel(groups, words, run, share.start, share.stop, out)

        parallel_map(scan, slices(runs, -(-runs // self.threads)), self.threads)
        return np.ascontiguousarray(out.swapaxes(1, 2).reshape(-1, runs)[:count])

    def rescore(self, runs: np.ndarray, run: int) -> np.ndarray:
        queries, words = self._operands()
        out = np.empty((len(runs), runs.shape[1] * run), self.queries.far.dtype)
        kernel = _rescore(self.queries.kernel, queries.dtype, words.shape[1])
        kernel(queries, words, runs.astype(np.int64), run, self.queries.far, out)
        return out

    def _operands(self) -> tuple[np.ndarray, np.ndarray]:
        widened, words = self.queries.in_words(self.codes)
        # One type for every caller's arrays, so that each kernel compiles once.
        queries = np.ascontiguousarray(widened.entries).reshape(len(widened.entries), -1)
        words = words.view()
        queries.flags.writeable = words.flags.writeable = False
        return queries, words


def _interleaved(queries: np.ndarray, lanes: int) -> np.ndarray:
    """(groups, entries, lanes), starting on a cache line so that no load straddles two."""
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
    def rescore(queries: Any, words: Any, runs: Any, run: int, far: Any, out: Any) -> None:
        for q in range(len(runs)):
            query = queries[q]
            for j in range(runs.shape[1]):
                start, scores = runs[q, j] * run, out[q, j * run :]
                real = min(run, len(words) - start)
                for i in range(real):
                    scores[i] = least(kind, width, 1, query, words, start + i, start + i + 1)[0]
                for i in range(real, run):
                    scores[i] = far

    return cached(_compile, rescore, kind, entry, width)
