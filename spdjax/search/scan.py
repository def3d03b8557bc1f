"""The scan as array code, and exact top-k as a pure JAX function."""

import functools
import math
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int32, Real, UInt, UInt8

from spdjax import forks
from spdjax.arguments import require_positive
from spdjax.codes import as_rows
from spdjax.distances import Hamming, Lookup, Queries
from spdjax.search.queries import as_queries, check_match, entries, far, in_words, padding, part
from spdjax.search.selection import MAX_FUSED_RUN, Found, nearest, run_length
from spdjax.threads import slices

WORK = 2**25  # distances that `top_k` holds at a time
# Queries share each load of a code, since a GPU is otherwise held back by its loads. XLA keeps such
# a reduction whole, so its runs can be longer. `python -m benchmarks search_choices` measures this.
SHARING = 8
MAX_SHARED_RUN = 1024


class ArrayScan(NamedTuple):
    """A scan in NumPy or JAX, of a whole number of runs."""

    queries: Queries
    words: UInt[Any, "words rows"]
    allowed: Bool[Any, " rows"] | None = None
    sharing: int = 1  # JAX scores this many equal parts of the queries in one pass

    @property
    def rows(self) -> int:
        return self.words.shape[1]

    def minima(self, run: int) -> Any:
        if self.sharing == 1:
            return self._distances(run, None).min(-1)
        count = len(entries(self.queries))
        parts = [part(self.queries, some) for some in slices(count, count // self.sharing)]
        distances = [self._replace(queries=x)._distances(run, None) for x in parts]
        starts = [far(self.queries)] * self.sharing
        minima = lax.reduce(distances, starts, lambda a, b: list(map(lax.min, a, b)), [2])
        return jnp.concatenate(lax.optimization_barrier(minima))

    def rescore(self, runs: Any, run: int) -> Any:
        return self._distances(run, runs).reshape(len(runs), -1)

    def _distances(self, run: int, runs: Any) -> Real[Any, "queries runs run"]:
        """To each query's `runs`; or to all of them, given None."""
        xp, queries = self.words.__array_namespace__(), entries(self.queries)
        words = [word.reshape(-1, run)[runs] for word in self.words]

        def total(terms: Any) -> Any:
            return functools.reduce(operator.add, terms)

        def count(join: Any) -> Any:
            joined = (join(queries[:, w, None, None], word) for w, word in enumerate(words))
            return total(xp.bitwise_count(bits).astype(np.int32) for bits in joined)

        if isinstance(self.queries, Lookup):
            distances = total(_look_up(queries, m, byte) for m, byte in enumerate(words))
        elif isinstance(self.queries, Hamming):
            distances = count(operator.xor)
        else:
            shared = count(operator.and_).astype(np.float32)
            distances = count(operator.xor).astype(np.float32) / (shared + 0.1)
        if self.allowed is None:
            return distances
        return xp.where(self.allowed.reshape(-1, run)[runs], distances, far(self.queries))


def _look_up(tables: Any, m: int, byte: Any) -> Any:
    """`tables[query, m, byte]`, by one flat index, which XLA fuses into the scan."""
    query = tables.__array_namespace__().arange(len(tables))[:, None, None]
    places = query * (tables.shape[1] * 256) + m * 256 + byte.astype(query.dtype)
    if isinstance(tables, np.ndarray):
        return tables.take(places)
    return tables.ravel().at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def top_k(
    queries: Queries | UInt8[ArrayLike, "queries bytes"],
    codes: UInt8[ArrayLike, "rows bytes"],
    k: int,
    allowed: Bool[ArrayLike, " rows"] | None = None,
) -> tuple[Real[Array, "queries k"], Int32[Array, "queries k"]]:
    """`(distances, rows)` of each query's `k` nearest `codes`, by distance and then row.

    This is a pure function, for use under `jit` and `vmap` with `k` static. `queries` is one of
    `spdjax.distances`, or codes. Short results end in row -1.
    """
    forks.require_jax()
    queries, codes = as_queries(queries), as_rows(codes)
    check_match(queries, codes)
    require_positive(k=k)
    if allowed is not None:
        allowed = jnp.asarray(allowed)
        if (allowed.dtype, allowed.shape) != (bool, codes.shape[:1]):
            raise ValueError(
                f"allowed must be a bool for each of {len(codes)} codes, but is {allowed.dtype} of "
                f"shape {allowed.shape}"
            )
    return checked_top_k(queries, codes, int(k), allowed)


@functools.partial(jax.jit, static_argnames=("k", "sharing"))
def checked_top_k(
    queries: Queries, codes: Array, k: int, allowed: Array | None, sharing: int = SHARING
) -> Found:
    count, rows = len(entries(queries)), max(len(codes), k)
    queries, words = in_words(queries, codes)
    sharing = min(sharing, max(count, 1), max(128 // words.shape[1], 2))  # bounds the compile time
    run = min(run_length(rows, k), MAX_SHARED_RUN if sharing > 1 else MAX_FUSED_RUN)
    if (whole_runs := rows + -rows % run) > len(codes):
        allowed = _pad(jnp.ones(len(codes), bool) if allowed is None else allowed, whole_runs)
        words = _pad(words, whole_runs)
    words = lax.optimization_barrier(words.T)

    def search(tile: Queries) -> Found:
        distances, found = nearest(ArrayScan(tile, words, allowed, sharing), k, run)
        real = distances < far(tile)
        return jnp.where(real, distances, padding(distances.dtype)), jnp.where(real, found, -1)

    groups = max(-(-count // sharing), 1)
    held = rows // run + k * run + math.prod(entries(queries).shape[1:])  # by each query
    tiles = min(-(-groups * sharing * held // WORK), groups)
    size = sharing * -(-groups // tiles)
    tiled = _pad(entries(queries), tiles * size).reshape(tiles, size, *entries(queries).shape[1:])
    distances, found = lax.map(search, type(queries)(tiled))
    return distances.reshape(-1, k)[:count], found.reshape(-1, k)[:count]


def _pad(x: Array, length: int) -> Array:
    return jnp.pad(x, [(0, length - len(x))] + [(0, 0)] * (x.ndim - 1))
