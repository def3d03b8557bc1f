"""The selection algorithm, written once for NumPy and JAX.

Sorting costs more than computing distances, so as little as possible is sorted. The rows are cut
into runs, and a scan keeps only the least distance in each run. The k best runs are then scored
again, and only their rows are sorted. Each kept run holds a row that ranks before every row of a
dropped run, so the kept runs contain the k nearest rows, ties included.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, Real

Found = tuple[Real[Any, "queries k"], Int[Any, "queries k"]]  # distances and rows

MAX_FUSED_RUN = 32  # XLA splits longer reductions, and then stores every distance


class Scan(Protocol):
    """The distances from some queries to rows of codes. Rows past the end are farther than any."""

    @property
    def rows(self) -> int: ...

    def minima(self, run: int) -> Real[Any, "queries runs"]:
        """The least distance in each run of `run` consecutive rows."""

    def rescore(self, runs: Int[Any, "queries k"], run: int) -> Real[Any, "queries k*run"]:
        """The distance to every row of each query's chosen `runs`."""


def nearest(scan: Scan, k: int, run: int) -> Found:
    """Each query's `k` nearest rows, ordered by distance and then row. `k` is at most the rows."""
    if k * run >= scan.rows or run == 1:
        return smallest(scan.minima(1), k)
    return nearest_among(scan, smallest(scan.minima(run), k)[1], k, run)


def nearest_among(scan: Scan, runs: Int[Any, "queries runs"], k: int, run: int) -> Found:
    """The `k` nearest rows within each query's `runs`."""
    runs = runs.__array_namespace__().sort(runs, axis=-1)
    distances, places = smallest(scan.rescore(runs, run), k)
    slots = places // run
    return distances, places + (take(runs, slots) - slots) * run


def run_length(rows: int, k: int) -> int:
    """The power of two that best balances `rows / run` minima against `k * run` rescored rows."""
    return 1 << max(round(math.log2(rows / k) / 2), 0)


def merge(parts: Sequence[Found], k: int) -> Found:
    """Combine the results for consecutive parts of a database into the `k` nearest of all."""
    if len(parts) == 1 and parts[0][0].shape[1] <= k:
        return parts[0]
    distances, rows = (np.concatenate(column, axis=1) for column in zip(*parts, strict=True))
    distances, places = smallest(distances, min(k, distances.shape[1]))
    return distances, take(rows, places)


def join(batches: Iterable[Found]) -> Found:
    """Stack the results for batches of queries. The arrays grow in place, to save memory."""
    batches = iter(batches)
    distances, rows = (np.require(column, requirements=["C", "O"]) for column in next(batches))
    for batch in batches:
        for whole, new in zip((distances, rows), batch, strict=True):
            whole.resize((len(whole) + len(new), *new.shape[1:]), refcheck=False)
            whole[-len(new) :] = new
    return distances, rows


def take(values: Any, places: Int[Any, "queries k"]) -> Any:
    """`values[q, places[q]]` for each query."""
    return values[np.arange(len(places), dtype=np.int32)[:, None], places]


def smallest(values: Real[Any, "queries n"], k: int) -> Found:
    """The `k` least values in each row and their places, ordered by value and then by place."""
    if isinstance(values, np.ndarray):
        return _smallest_on_host(values, k)
    floats = values.astype(jnp.float32)  # the one type for which `lax.top_k` is fast
    run = min(run_length(values.shape[1], k), MAX_FUSED_RUN)
    if run > 4:
        least, places = nearest(_Stored(floats), k, run)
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


class _Stored(NamedTuple):
    """A `Scan` of values that are already known, so that `nearest` can select among them too."""

    values: Real[Array, "queries n"]

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    def minima(self, run: int) -> Array:
        return self._runs(run).min(-1)

    def rescore(self, runs: Array, run: int) -> Array:
        return take(self._runs(run), runs).reshape(len(runs), -1)

    def _runs(self, run: int) -> Array:
        padded = jnp.pad(self.values, [(0, 0), (0, -self.rows % run)], constant_values=np.inf)
        return padded.reshape(len(padded), -1, run)
