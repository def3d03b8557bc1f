"""The scan as array code, and exact top-k as a pure JAX function."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int32, Real, UInt, UInt8

from spdjax import forks
from spdjax.arguments import require_positive
from spdjax.codes import as_rows
from spdjax.distances import Queries, Scannable
from spdjax.search.queries import ByFormula, as_queries, check_match, padding
from spdjax.search.selection import MAX_FUSED_RUN, Found, nearest, run_length, smallest, take
from spdjax.threads import slices

WORK = 2**25  # distances that `top_k` holds at a time
# Queries share each load of a code, since a GPU is otherwise held back by its loads. XLA keeps such
# a reduction whole, so its runs can be longer. `python -m benchmarks search_choices` measures this.
SHARING = 8
MAX_SHARED_RUN = 1024


class ArrayScan(NamedTuple):
    """A scan in NumPy or JAX, of a whole number of runs."""

    queries: Scannable
    words: UInt[Any, "words rows"]
    allowed: Bool[Any, " rows"] | None = None
    sharing: int = 1  # JAX scores this many equal parts of the queries in one pass

    @property
    def rows(self) -> int:
        return self.words.shape[1]

    def minima(self, run: int) -> Any:
        if self.sharing == 1:
            return self._distances(run, None).min(-1)
        count = len(self.queries.entries)
        parts = [self.queries.part(some) for some in slices(count, count // self.sharing)]
        distances = [self._replace(queries=x)._distances(run, None) for x in parts]
        starts = [self.queries.far] * self.sharing
        minima = lax.reduce(distances, starts, lambda a, b: list(map(lax.min, a, b)), [2])
        return jnp.concatenate(lax.optimization_barrier(minima))

    def rescore(self, runs: Any, run: int) -> Any:
        return self._distances(run, runs).reshape(len(runs), -1)

    def _distances(self, run: int, runs: Any) -> Real[Any, "queries runs run"]:
        """To each query's `runs`; or to all of them, given None."""
        distances = self.queries.between([word.reshape(-1, run)[runs] for word in self.words])
        if self.allowed is None:
            return distances
        allowed = self.allowed.reshape(-1, run)[runs]
        return self.words.__array_namespace__().where(allowed, distances, self.queries.far)


def top_k(
    queries: Queries | UInt8[ArrayLike, "queries bytes"],
    codes: UInt8[ArrayLike, "rows bytes"],
    k: int,
    allowed: Bool[ArrayLike, " rows"] | None = None,
) -> tuple[Real[Array, "queries k"], Int32[Array, "queries k"]]:
    """`(distances, rows)` of each query's `k` nearest `codes`, by distance and then row.

    This is a pure function, for use under `jit` and `vmap` with `k` static. `queries` is a pytree
    with a `to`, as in `spdjax.distances`, or codes. Short results end in row -1.
    """
    forks.require_jax()
    codes = as_rows(codes)
    scanned = as_queries(queries, codes.shape[-1])
    check_match(scanned, codes)
    require_positive(k=k)
    if allowed is not None:
        allowed = jnp.asarray(allowed)
        if (allowed.dtype, allowed.shape) != (bool, codes.shape[:1]):
            raise ValueError(
                f"allowed must be a bool for each of {len(codes)} codes, but is {allowed.dtype} of "
                f"shape {allowed.shape}"
            )
    return checked_top_k(scanned, codes, int(k), allowed)


@functools.partial(jax.jit, static_argnames=("k", "sharing"))
def checked_top_k(
    queries: Scannable, codes: Array, k: int, allowed: Array | None, sharing: int = SHARING
) -> Found:
    if isinstance(queries, ByFormula):
        return _top_k_by_formula(queries, codes, k, allowed)
    count, rows = len(queries.entries), max(len(codes), k)
    queries, words = queries.in_words(codes)
    sharing = min(sharing, max(count, 1), max(128 // words.shape[1], 2))  # bounds the compile time
    run = min(run_length(rows, k), MAX_SHARED_RUN if sharing > 1 else MAX_FUSED_RUN)
    if (whole_runs := rows + -rows % run) > len(codes):
        allowed = _pad(jnp.ones(len(codes), bool) if allowed is None else allowed, whole_runs)
        words = _pad(words, whole_runs)
    words = lax.optimization_barrier(words.T)

    def search(tile: Scannable) -> Found:
        distances, found = nearest(ArrayScan(tile, words, allowed, sharing), k, run)
        return _marked(distances, found, tile.far)

    groups = max(-(-count // sharing), 1)
    held = rows // run + k * run + math.prod(queries.entries.shape[1:])  # by each query
    tiles = min(-(-groups * sharing * held // WORK), groups)
    size = sharing * -(-groups // tiles)
    tiled = _pad(queries.entries, tiles * size).reshape(tiles, size, *queries.entries.shape[1:])
    distances, found = lax.map(search, queries.holding(tiled))
    return distances.reshape(-1, k)[:count], found.reshape(-1, k)[:count]


def _top_k_by_formula(queries: ByFormula, codes: Array, k: int, allowed: Array | None) -> Found:
    """The nearest in each block of codes, and then the nearest of those."""
    rows = max(len(codes), k)
    size = min(max(queries.rows_at_once(codes.shape[1]), 64 * k), rows)
    blocks = -(-rows // size)
    allowed = _pad(jnp.ones(len(codes), bool) if allowed is None else allowed, blocks * size)

    def search(block: tuple[Array, Array]) -> Found:
        return smallest(jnp.where(block[1], queries.to(block[0]), queries.far), k)

    stacked = _pad(codes, blocks * size).reshape(blocks, size, -1), allowed.reshape(blocks, size)
    distances, found = lax.map(search, stacked)
    found += size * jnp.arange(blocks, dtype=found.dtype)[:, None, None]
    distances, places = smallest(lax.collapse(distances.swapaxes(0, 1), 1), k)
    return _marked(distances, take(lax.collapse(found.swapaxes(0, 1), 1), places), queries.far)


def _marked(distances: Array, rows: Array, far: np.number) -> Found:
    """With row -1 wherever no real code was found."""
    real = distances < far
    return jnp.where(real, distances, padding(distances.dtype)), jnp.where(real, rows, -1)


def _pad(x: Array, length: int) -> Array:
    return jnp.pad(x, [(0, length - len(x))] + [(0, 0)] * (x.ndim - 1))
