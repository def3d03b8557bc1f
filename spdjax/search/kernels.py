"""The innermost scan of the CPU, compiled by Numba on first use and cached on disk.

The kernels release the GIL and start no threads, so they are safe beside any OpenMP runtime.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from spdjax.distances import Queries
from spdjax.search.instructions import least
from spdjax.search.queries import entries, far, in_words

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
LANES = 32  # queries that are scored side by side
MIN_LANES = 12  # fewer queries are scored one at a time


class KernelScan(NamedTuple):
    """The compiled equal of `ArrayScan`."""

    queries: Queries
    codes: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.codes)

    def minima(self, run: int) -> np.ndarray:
        count = len(entries(self.queries))
        if run == 1:
            return self.rescore(np.zeros((count, 1), np.int64), self.rows)
        lanes = LANES if count >= MIN_LANES else 1
        queries, words = self._operands()
        if count % lanes:
            queries = np.concatenate([queries, queries[:1].repeat(-count % lanes, 0)])
        groups = np.ascontiguousarray(queries.reshape(-1, lanes, queries.shape[1]).swapaxes(1, 2))
        groups.flags.writeable = False
        runs = -(-self.rows // run)
        # The spare columns keep the lanes' rows out of each other's cache sets.
        out = np.empty((len(queries), runs | 16), far(self.queries).dtype)
        kernel = _minima(type(self.queries).__name__, words.shape[1], lanes)
        kernel(groups.reshape(len(groups), -1), words, run, out)
        return out[:count, :runs]

    def rescore(self, runs: np.ndarray, run: int) -> np.ndarray:
        queries, words = self._operands()
        out = np.empty((len(runs), runs.shape[1] * run), far(self.queries).dtype)
        kernel = _rescore(type(self.queries).__name__, words.shape[1])
        kernel(queries, words, runs.astype(np.int64), run, far(self.queries), out)
        return out

    def _operands(self) -> tuple[np.ndarray, np.ndarray]:
        queries, words = in_words(self.queries, self.codes)
        # One type for every caller's arrays, so that each kernel compiles once.
        queries = np.ascontiguousarray(entries(queries)).reshape(len(entries(queries)), -1)
        words = words.view()
        queries.flags.writeable = words.flags.writeable = False
        return queries, words


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(nogil=True)(function)


@functools.cache
def _minima(kind: str, width: int, lanes: int) -> Callable[..., None]:
    def minima(groups: Any, words: Any, run: int, out: Any) -> None:
        for group in range(len(groups)):
            queries = groups[group]
            for start in range(0, len(words), run):
                best = least(
                    kind, width, lanes, queries, words, start, min(start + run, len(words))
                )
                for lane in range(lanes):
                    out[group * lanes + lane, start // run] = best[lane]

    return _compiled(minima)


@functools.cache
def _rescore(kind: str, width: int) -> Callable[..., None]:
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

    return _compiled(rescore)
