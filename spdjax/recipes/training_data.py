"""The training data as one process sees it: its own shard of the sets, and all the labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jax.sharding import AxisType, Mesh
from jaxtyping import Bool, Float, Int, Shaped

from spdjax import processes
from spdjax.data.labels import weighted_sets


@dataclass(frozen=True)
class TrainingData:
    """What a recipe learns from. With one process, `sets` and `labels` simply go together.

    With several, each holds a shard of the sets. A row then counts through all the shards, in the
    order of the processes.

    Attributes:
        sets: This process's `ImageSets`, `Matrices` or `PatchSets`.
        mesh: The devices that train, on one axis, or None for the default device.
        classes: The distinct labels, in order.
        labels: The class of each row, as a position in `classes`.
        weights: The weight of each row. All are above 0, and their mean is 1.
        groups: A number for the source of each row, or None if the sources are not known.
        starts: The first row of each process, followed by the number of rows.
    """

    sets: Any
    mesh: Mesh | None
    classes: Shaped[np.ndarray, " classes"]
    labels: Int[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]
    groups: Int[np.ndarray, " n"] | None
    starts: Int[np.ndarray, " processes+1"]

    @classmethod
    def of(
        cls,
        sets: Any,
        labels: Any,
        mesh: Mesh | None,
        weights: Any = None,
        groups: Any = None,
    ) -> Self:
        """The sets whose weight is above 0. The others are dropped before anything reads them."""
        sets, labels, weights, groups = weighted_sets(sets, labels, weights, groups)
        mesh = None if mesh is None else _on_one_axis(mesh)
        parts = _gather(labels, mesh)
        classes, labels = np.unique(np.concatenate(parts), return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"training needs 2 classes or more, not one class: found {classes.tolist()}"
            )
        weights = np.concatenate(_gather(weights, mesh))
        weights = np.maximum(weights / weights.max(), np.finfo(np.float32).tiny)
        groups = np.concatenate(_gather(labels[:0] if groups is None else groups, mesh))
        if len(groups) not in (0, len(labels)):
            raise ValueError("only some processes gave groups: give them in all, or in none")
        groups = np.unique(groups, return_inverse=True)[1] if len(groups) else None
        starts = np.cumsum([0, *map(len, parts)])
        weights /= weights.mean()
        return cls(sets, mesh, classes, labels.astype(np.int32), weights, groups, starts)

    @property
    def alone(self) -> bool:
        """Whether this process holds all the sets."""
        return len(self.starts) == 2

    @property
    def process(self) -> int:
        """The number of this process."""
        return 0 if self.alone else self.mesh.local_devices[0].process_index  # type: ignore[union-attr]

    def gather(self, array: np.ndarray) -> list[np.ndarray]:
        """Every process's `array`."""
        return _gather(array, self.mesh)

    def owners(self, rows: Int[np.ndarray, "*rows"]) -> Int[np.ndarray, "*rows"]:
        """The process that holds each row."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def holds(self, rows: Int[np.ndarray, " m"]) -> Bool[np.ndarray, " m"]:
        """Whether this process holds each row."""
        return self.owners(rows) == self.process

    def own(self, rows: Int[np.ndarray, " m"]) -> Int[np.ndarray, " _"]:
        """Those of `rows` that this process holds, as positions in `sets`."""
        return rows[self.holds(rows)] - self.starts[self.process]

    def parts(self, rows: Int[np.ndarray, " m"]) -> Iterator[Any]:
        """This process's sets among `rows`, in copies of a bounded size."""
        own, size = self.own(rows), max(2**25 // self.sets[0].size, 1)
        return (self.sets.take(own[start : start + size]) for start in range(0, len(own), size))

    def collect(self, fn: Callable[[Any], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Apply `fn` to the sets at ascending `rows` in every process, and join the results."""
        results = [fn(part) for part in self.parts(rows)] or [fn(self.sets.take(slice(0)))]
        return np.concatenate(self.gather(np.concatenate(results)))

    def sample(self, count: int, seed: int) -> Int[np.ndarray, " m"]:
        """Up to `count` ascending rows, with every class in proportion and none left out."""
        order = np.random.default_rng(seed).permutation(len(self.labels))
        order = order[np.argsort(self.labels[order], kind="stable")]
        labels = self.labels[order]
        rank = np.arange(len(order)) - np.searchsorted(labels, labels)
        fraction = rank / np.bincount(labels)[labels]
        return np.sort(order[np.argsort(fraction, kind="stable")[:count]])


def _on_one_axis(mesh: Mesh) -> Mesh:
    """The same devices in one line, in the order of their processes."""
    ordered = sorted(mesh.devices.flat, key=lambda device: device.process_index)
    return Mesh(np.array(ordered), ("batch",), axis_types=(AxisType.Auto,))


def _gather(array: np.ndarray, mesh: Mesh | None) -> list[np.ndarray]:
    return processes.gather(array) if mesh is not None and mesh.is_multi_process else [array]
