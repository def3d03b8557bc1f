"""Search on accelerators and meshes. Codes stay there while they fit, and the rest streams."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from spdjax.distances import Scannable
from spdjax.search.scan import checked_top_k
from spdjax.search.selection import Found, merge
from spdjax.threads import ahead, slices

BLOCK_BYTES = 2**27  # of codes that one device searches at a time
MIN_ROWS = 2**10  # smaller shards are padded to this many rows
ROWS = PartitionSpec("rows")


class Resident:
    """The blocks of one array of codes, each split over `devices`.

    Each device keeps up to `budget` bytes of them between searches: by default half its memory.
    """

    def __init__(self, codes: np.ndarray, devices: tuple[Any, ...], budget: int | None) -> None:
        self.codes, self.devices = codes, devices
        self.mesh = Mesh(np.array(devices), ("rows",), axis_types=(AxisType.Auto,))
        if budget is None:
            budget = (devices[0].memory_stats() or {}).get("bytes_limit", 2**62) // 2
        self.block_rows = BLOCK_BYTES // max(codes.shape[1], 8) * len(devices)
        self.kept_rows = budget // (codes.shape[1] + 1) * len(devices)
        self.kept: dict[int, tuple[jax.Array, jax.Array]] = {}

    def search(self, queries: Scannable, k: int, allowed: np.ndarray | None) -> Found:
        """The `k` nearest allowed rows, followed by padding if they are fewer."""
        count = len(queries.entries)
        padded = self._put(queries.entries, _bucket(count), PartitionSpec())
        queries = queries.holding(padded)

        def start(block: slice) -> tuple[Found, range]:
            codes, mask = self._block(block)
            if allowed is not None:
                mask = self._put(allowed[block], len(codes))
            shard = len(codes) // len(self.devices)
            firsts = range(block.start, block.start + len(codes), shard)
            return search_shards(self.mesh, queries, codes, min(k, shard), mask), firsts

        def fetch(found: Found, firsts: range) -> Iterator[Found]:
            for distances, rows, first in zip(*jax.device_get(found), firsts, strict=True):
                yield distances[:count], rows[:count] + np.int64(first)

        # Each block is sent to the devices while the one before it is being searched.
        started = ahead(map(start, slices(len(self.codes), self.block_rows)))
        return merge((shard for block in started for shard in fetch(*block)), k)

    def _block(self, block: slice) -> tuple[jax.Array, jax.Array]:
        """The block's padded codes on the devices, and a mask of the rows that are real."""
        if block.start in self.kept:
            return self.kept[block.start]
        codes, shards = self.codes[block], len(self.devices)
        rows = shards * _bucket(max(-(-len(codes) // shards), MIN_ROWS))
        placed = self._put(codes, rows), self._put(np.ones(len(codes), bool), rows)
        if block.start + rows <= self.kept_rows:
            self.kept[block.start] = placed
        return placed

    def _put(self, x: np.ndarray, rows: int, spec: Any = ROWS) -> jax.Array:
        if rows > len(x):
            x = np.concatenate([x, np.zeros((rows - len(x), *x.shape[1:]), x.dtype)])
        return jax.device_put(x, NamedSharding(self.mesh, spec))


@functools.partial(jax.jit, static_argnames=("mesh", "k"))
def search_shards(
    mesh: Mesh, queries: Scannable, codes: jax.Array, k: int, allowed: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each shard's own top k, as (shards, queries, k). The devices exchange nothing."""

    def search(queries: Scannable, codes: jax.Array, allowed: jax.Array) -> Any:
        return tuple(column[None] for column in checked_top_k(queries, codes, k, allowed))

    specs = (PartitionSpec(), ROWS, ROWS)
    return jax.shard_map(search, mesh=mesh, in_specs=specs, out_specs=ROWS)(queries, codes, allowed)


def _bucket(count: int) -> int:
    """Round `count` up to one of a few sizes, so that compilations are rare."""
    step = 1 << max(count.bit_length() - (3 if count > 2**12 else 0), 0)
    return count if count.bit_count() == 1 else count + -count % step
