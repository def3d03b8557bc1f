"""The scan in JAX, and exact top-k search as a pure function."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int32, Real, UInt8

from spdjax import forks
from spdjax.arguments import require_positive
from spdjax.codes import as_rows
from spdjax.distances import Queries, Scannable
from spdjax.search import selection
from spdjax.search.queries import as_queries
from spdjax.search.selection import Found, nearest, padding, run_length, smallest, take
from spdjax.threads import slices

WORK = 2**25  # distances that `top_k` holds at a time
# A GPU's speed is limited by its memory, so each code that it loads serves several queries. XLA
# never splits a reduction with several outputs, so the runs can then be longer.
PER_LOAD = 8
MAX_JOINT_RUN = 1024


def top_k(
    queries: Queries | UInt8[ArrayLike, "queries bytes"],
    codes: UInt8[ArrayLike, "rows bytes"],
    k: int,
    allowed: Bool[ArrayLike, " rows"] | None = None,
) -> tuple[Real[Array, "queries k"], Int32[Array, "queries k"]]:
    """The `(distances, rows)` of each query's `k` nearest `codes`, ordered by distance and row.

    This is a pure function, for use under `jit` and `vmap` with `k` static. The `queries` are
    packed codes, or a pytree with a `to`, as in `spdjax.distances`. Short results end in row -1.
    """
    forks.require_jax()
    codes = as_rows(codes)
    if codes.ndim != 2 or not codes.shape[1]:
        raise ValueError(f"codes must have shape (rows, bytes), not {codes.shape}")
    require_positive(k=k)
    if allowed is not None:
        allowed = jnp.asarray(allowed)
        if (allowed.dtype, allowed.shape) != (bool, codes.shape[:1]):
            raise ValueError(
                f"allowed must be a bool for each of {len(codes)} codes, but is {allowed.dtype} of "
                f"shape {allowed.shape}"
            )
    return checked_top_k(as_queries(queries, codes.shape[1]), codes, int(k), allowed)


@functools.partial(jax.jit, static_argnames=("k", "per_load"))
def checked_top_k(
    queries: Scannable, codes: Array, k: int, allowed: Array | None, per_load: int = PER_LOAD
) -> Found:
    """`top_k` for arguments that have been checked. It searches a tile of queries at a time."""
    if queries.kernel is None:  # a user's own type gives whole tables, and cannot rescore runs
        return _top_k_in_blocks(queries, codes, k, allowed)
    count, rows = len(queries.entries), max(len(codes), k)
    queries, words = queries.in_words(codes)
    # Long codes serve fewer queries at once, which keeps the program quick to compile.
    per_load = min(per_load, max(count, 1), max(128 // words.shape[1], 2))
    run = min(run_length(rows, k), MAX_JOINT_RUN if per_load > 1 else selection.MAX_FUSED_RUN)
    if (whole_runs := rows + -rows % run) > len(codes):
        allowed = _pad(jnp.ones(len(codes), bool) if allowed is None else allowed, whole_runs)
        words = _pad(words, whole_runs)
    words = lax.optimization_barrier(words.T)

    groups = max(-(-count // per_load), 1)
    held = rows // run + k * run + math.prod(queries.entries.shape[1:])  # values for each query
    tiles = min(-(-groups * per_load * held // WORK), groups)
    size = per_load * -(-groups // tiles)
    tiled = _pad(queries.entries, tiles * size).reshape(tiles, size, *queries.entries.shape[1:])
    found = lax.map(lambda x: _scan(x, words, allowed, k, run, per_load), queries.holding(tiled))
    distances, places = (column.reshape(-1, k)[:count] for column in found)
    return _marked(distances, places, queries.upper_bound)


def _scan(
    queries: Scannable, words: Array, allowed: Array | None, k: int, run: int, per_load: int
) -> Found:
    """Search codes that fill whole runs. One pass serves `per_load` parts of the queries."""
    count, bound = len(queries.entries), queries.upper_bound

    def distances(some: Scannable, runs: Array | None) -> Real[Array, "queries runs run"]:
        """The distances to each query's own `runs`, or to all runs if that is None."""
        table = some.between([word.reshape(-1, run)[runs] for word in words])
        return table if allowed is None else jnp.where(allowed.reshape(-1, run)[runs], table, bound)

    parts = [distances(queries.part(some), None) for some in slices(count, count // per_load)]
    minima = lax.reduce(parts, [bound] * per_load, lambda a, b: list(map(lax.min, a, b)), [2])
    joined = jnp.concatenate(lax.optimization_barrier(minima))
    return nearest(joined, functools.partial(distances, queries), k, run)


def _top_k_in_blocks(queries: Scannable, codes: Array, k: int, allowed: Array | None) -> Found:
    """Find the nearest in each block of codes, and then the nearest of those."""
    rows = max(len(codes), k)
    size = min(max(queries.rows_at_once(codes.shape[1]), 64 * k), rows)
    blocks = -(-rows // size)
    allowed = _pad(jnp.ones(len(codes), bool) if allowed is None else allowed, blocks * size)

    def search(block: tuple[Array, Array]) -> Found:
        return smallest(jnp.where(block[1], queries.table(block[0]), queries.upper_bound), k)

    stacked = _pad(codes, blocks * size).reshape(blocks, size, -1), allowed.reshape(blocks, size)
    distances, found = lax.map(search, stacked)
    found += size * jnp.arange(blocks, dtype=found.dtype)[:, None, None]
    distances, places = smallest(lax.collapse(distances.swapaxes(0, 1), 1), k)
    found = take(lax.collapse(found.swapaxes(0, 1), 1), places)
    return _marked(distances, found, queries.upper_bound)


def _marked(distances: Array, rows: Array, upper_bound: np.number) -> Found:
    """Mark with row -1 the places for which no allowed code was found."""
    real = distances < upper_bound
    return jnp.where(real, distances, padding(distances.dtype)), jnp.where(real, rows, -1)


def _pad(x: Array, length: int) -> Array:
    return jnp.pad(x, [(0, length - len(x))] + [(0, 0)] * (x.ndim - 1))
