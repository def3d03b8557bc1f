"""Shuffled batches: indexed on the device when the data fits there, or else sent one by one."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int

from spdjax import devices
from spdjax.recipes import Batch, Inputs, TrainingData
from spdjax.recipes.inputs import CPU_BUDGET


class Feed:
    """The batches of each epoch. They depend on the seed alone, and not on the devices."""

    def __init__(self, inputs: Inputs, training: TrainingData, batch_size: int, seed: int) -> None:
        self.inputs, self.training, self.seed = inputs, training, seed
        self.batch_size = min(batch_size, len(training.labels))
        fits = training.alone and inputs.nbytes <= _budget()
        self.resident = place(inputs.whole(), training.mesh) if fits else None

    def epoch(self, epoch: int) -> Iterator[tuple[Any, Batch]]:
        """Yield inputs and the batches to take from them: all at once, or a step at a time."""
        training, mesh = self.training, self.training.mesh
        rows = self._rows(
            np.random.default_rng([self.seed, epoch]).permutation(len(training.labels))
        )
        rows, mask = np.maximum(rows, 0), rows >= 0
        among_all = rows + training.starts[training.process]
        labels, mask = training.labels[among_all], (training.weights[among_all] * mask).astype("f")

        def placed(batch: Batch) -> Batch:  # without a mesh, `jit` moves it sooner
            return batch if mesh is None else place(batch, mesh, axis=1)

        if self.resident is not None:
            yield self.resident, placed(Batch(rows, labels, mask))
            return
        for step in range(len(rows)):
            inputs = place(self.inputs.take(rows[step]), mesh, axis=0)
            yield inputs, placed(Batch(None, labels[step, None], mask[step, None]))

    def _rows(self, order: Int[np.ndarray, " n"]) -> Int[np.ndarray, "steps slots"]:
        """This process's shard of each batch, padded with −1 to one size that suits the devices."""
        training = self.training
        steps, owners = np.arange(len(order)) // self.batch_size, training.owners(order)
        most = np.bincount(steps * len(training.starts) + owners).max()
        local = 1 if training.mesh is None else len(training.mesh.local_devices)
        rows = np.full((steps[-1] + 1, math.ceil(most / local) * local), -1, np.int32)
        own = steps[owners == training.process]
        rows[own, np.arange(len(own)) - np.searchsorted(own, own)] = training.own(order)
        return rows


def place(tree: Any, mesh: Mesh | None, axis: int | None = None) -> Any:
    """Put arrays on the devices: a copy on each, or else divided among them along `axis`."""
    if mesh is None:
        return jax.device_put(tree)
    spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "batch")
    on_host = jax.tree.map(np.asarray, jax.device_get(tree))
    return jax.make_array_from_process_local_data(NamedSharding(mesh, spec), on_host)


def _budget() -> int:
    memory = devices.current().memory_stats()
    return memory["bytes_limit"] // 2 if memory else CPU_BUDGET
