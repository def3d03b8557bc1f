"""The selection algorithm, written once for NumPy and JAX.

Sorting costs more than computing distances, so as little as possible is sorted. The rows are cut
into runs, and a scan keeps only the least distance in each run. The k best runs are then scored
again, and only their rows are sorted. Each kept run holds a row that ranks before every row of a
dropped run, so the kept runs contain the k nearest rows, ties included.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Int, Real

Found = tuple[Real[Any, "queries k"], Int[Any, "queries k"]]  # distances and rows
# Gives the distance to every row of each query's chosen runs. Rows past the end are the farthest.
Rescore = Callable[[Int[Any, "queries runs"]], Real[Any, "queries ..."]]

MAX_FUSED_RUN = 32  # XLA splits longer reductions, and then stores every distance


def nearest(minima: Real[Any, "queries runs"], rescore: Rescore, k: int, run: int) -> Found:
    """Each query's `k` nearest rows, by distance and then row, from the `minima` of its runs."""
    least, runs = smallest(minima, k)
    return (least, runs) if run == 1 else nearest_among(runs, rescore, k, run)


def nearest_among(runs: Int[Any, "queries runs"], rescore: Rescore, k: int, run: int) -> Found:
    """The `k` nearest rows within each query's `runs`."""
    runs = runs.__array_namespace__().sort(runs, axis=-1)
    distances, places = smallest(rescore(runs).reshape(len(runs), -1), k)
    slots = places // run
    return distances, places + (take(runs, slots) - slots) * run


def run_length(rows: int, k: int) -> int:
    """The power of two that best balances `rows / run` minima against `k * run` rescored rows."""
    return 1 << max(round(math.log2(rows / k) / 2), 0)


def merge(parts: Iterable[Found], k: int) -> Found:
    """Combine the results for consecutive parts of a database into the `k` nearest of all."""

    def better(earlier: Found, later: Found) -> Found:
        distances, rows = map(np.hstack, zip(earlier, later, strict=True))
        least, places = smallest(distances, k)
        return least, take(rows, places)

    return functools.reduce(better, parts)


def join(batches: Iterable[Found]) -> Found:
    """Stack the results for batches of queries. The arrays grow in place, to save memory."""
    batches = iter(batches)
    distances, rows = (np.require(column, requirements=["C", "O"]) for column in next(batches))
    for batch in batches:
        for whole, new in zip((distances, rows), batch, strict=True):
            whole.resize((len(whole) + len(new), *new.shape[1:]), refcheck=False)
            whole[-len(new) :] = new
    return distances, rows


def padding(dtype: Any) -> float:
    """The distance that goes with id -1 at the end of a short result, as in Faiss."""
    return np.inf if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max


def take(values: Any, places: Int[Any, "queries k"]) -> Any:
    """`values[q, places[q]]` for each query."""
    return values[np.arange(len(places), dtype=np.int32)[:, None], places]


def smallest(values: Real[Any, "queries n"], k: int) -> Found:
    """Up to `k` least values in each row and their places, ordered by value and then by place."""
    k = min(k, values.shape[1])
    if isinstance(values, np.ndarray):
        return _smallest_on_host(values, k)
    floats = values.astype(jnp.float32)  # the one type for which `lax.top_k` is fast
    run = min(run_length(values.shape[1], k), MAX_FUSED_RUN)
    if run > 4:
        padded = jnp.pad(floats, [(0, 0), (0, -floats.shape[1] % run)], constant_values=np.inf)
        runs = padded.reshape(len(padded), -1, run)
        least, places = nearest(runs.min(-1), functools.partial(take, runs), k, run)
    else:
        negated, places = lax.top_k(-floats, k)
        least = -negated
    return least.astype(values.dtype), places


def _smallest_on_host(values: np.ndarray, k: int) -> Found:
    """Pack each value with its place into one integer key, so that ties need no stable sort."""
    shift = values.shape[1].bit_length()
    ordered = values.view(np.int32)  # the bits of floats are in order too, unless they are negative
    if values.dtype.kind == "f" and ordered.min() < 0:
        ordered = np.where(ordered < 0, -(ordered & 0x7FFFFFFF), ordered)
    narrow = values.dtype.kind == "i" and values.max() < 1 << (31 - shift)
    keys = np.left_shift(ordered, shift, dtype=np.int32 if narrow else np.int64)
    keys |= np.arange(values.shape[1], dtype=keys.dtype)
    keys.partition(k - 1)
    places = np.sort(keys[:, :k]) & ((1 << shift) - 1)
    return take(values, places), places
