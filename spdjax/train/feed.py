"""Shuffled batches: indexed on the device when the data fits there, or else sent one by one."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int

from spdjax import data, devices, linalg
from spdjax.data.factoring import factored
from spdjax.data.pooling import Pooled, pool_frames, round_up
from spdjax.recipes.plan import Batch, Source, array_source
from spdjax.recipes.training_data import Share

CPU_BUDGET = 2**29  # bytes of training data that are copied for XLA; more than that streams


def pooled_source(share: Share, eps: float) -> Source:
    """The sets as SPD matrices with their bounds, factored where that is the smaller form."""
    sets, n, d = share.sets, len(share.sets), share.sets.features
    # Only a lone process fits its shapes to its data: several must agree on every shape.
    if isinstance(sets, data.Matrices) and share.alone:
        most_rows = min(d // 4, CPU_BUDGET // (4 * n * d))
        if (factors := factored(sets.matrices, most_rows)) is not None:
            return array_source(factors)
    floors = data.map_pooled(lambda x: x[1], sets, eps)
    if isinstance(sets, data.Matrices):
        return array_source(linalg.Bounded(sets.matrices, floors))
    lengths = sets.lengths
    longest = int(np.max(share.gather(lengths.max(keepdims=True))))

    def take(rows: np.ndarray) -> Pooled:
        length = min(round_up(lengths[rows].max()), longest) if share.alone else longest
        if length <= d:
            return pool_frames(sets, rows, length)
        return linalg.Bounded(data.covariances(sets.take(rows)), floors[rows])

    copies = 3  # the padded frames, on the host and on the device, and their factors
    return Source(
        take, lambda: take(np.arange(n)), copies * n * min(longest, d) * d * floors.itemsize
    )


class Feed:
    """The batches of each epoch. They depend on the seed alone, and not on the devices."""

    def __init__(self, source: Source, share: Share, batch_size: int, seed: int) -> None:
        self.source, self.share, self.seed = source, share, seed
        self.batch_size = min(batch_size, len(share.labels))
        fits = share.alone and source.nbytes <= _budget()
        self.resident = place(source.whole(), share.mesh) if fits else None

    def epoch(self, epoch: int) -> Iterator[tuple[Any, Batch]]:
        """Inputs, and the steps to take on them: the whole epoch, or one step at a time."""
        share, mesh = self.share, self.share.mesh
        rows = self._rows(np.random.default_rng([self.seed, epoch]).permutation(len(share.labels)))
        rows, mask = np.maximum(rows, 0), rows >= 0
        among_all = rows + share.starts[share.process]
        labels, mask = share.labels[among_all], np.float32(share.weights[among_all] * mask)

        def spread(batch: Batch) -> Batch:  # `jit` moves small arrays quicker than `place`
            return batch if mesh is None else place(batch, mesh, axis=1)

        if self.resident is not None:
            yield self.resident, spread(Batch(rows, labels, mask))
            return
        for step in range(len(rows)):
            inputs = place(self.source.take(rows[step]), mesh, axis=0)
            yield inputs, spread(Batch(None, labels[step, None], mask[step, None]))

    def _rows(self, order: Int[np.ndarray, " n"]) -> Int[np.ndarray, "steps slots"]:
        """This process's part of each batch, padded with −1 to the largest and to whole devices."""
        share = self.share
        steps, owners = np.arange(len(order)) // self.batch_size, share.owners(order)
        most = np.bincount(steps * len(share.starts) + owners).max()
        local = 1 if share.mesh is None else len(share.mesh.local_devices)
        rows = np.full((steps[-1] + 1, math.ceil(most / local) * local), -1, np.int32)
        own = steps[owners == share.process]
        rows[own, np.arange(len(own)) - np.searchsorted(own, own)] = share.own(order)
        return rows


def place(tree: Any, mesh: Mesh | None, axis: int | None = None) -> Any:
    """Put arrays on the devices: a copy on each, or this process's part spread along `axis`."""
    if mesh is None:
        return jax.device_put(tree)
    spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "batch")
    on_host = jax.tree.map(np.asarray, jax.device_get(tree))
    return jax.make_array_from_process_local_data(NamedSharding(mesh, spec), on_host)


def _budget() -> int:
    memory = devices.current().memory_stats()
    return memory["bytes_limit"] // 2 if memory else CPU_BUDGET
