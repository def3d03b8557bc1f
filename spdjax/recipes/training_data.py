"""The training data as one process sees it: its own sets, and everybody's labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int, Shaped

from spdjax import processes
from spdjax.data.labels import weighted_sets


@dataclass(frozen=True)
class Share:
    """Rows count through the sets of all processes, in the order of the processes."""

    sets: Any  # `ImageSets`, `Matrices` or `PatchSets`
    mesh: Mesh | None
    classes: Shaped[np.ndarray, " classes"]
    labels: Int[np.ndarray, " n"]  # positions in `classes`
    weights: Float[np.ndarray, " n"]  # above 0, with a mean of 1
    groups: Int[np.ndarray, " n"] | None  # the source of each set, if the sources are known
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
        return 0 if self.alone else self.mesh.local_devices[0].process_index  # type: ignore[union-attr]

    def gather(self, array: np.ndarray) -> list[np.ndarray]:
        """Every process's `array`."""
        return _gather(array, self.mesh)

    def owners(self, rows: Int[np.ndarray, "*rows"]) -> Int[np.ndarray, "*rows"]:
        """The process that holds each row."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def own(self, rows: Int[np.ndarray, " m"]) -> Int[np.ndarray, " _"]:
        """Those of `rows` that this process holds, as positions in `sets`."""
        return rows[self.owners(rows) == self.process] - self.starts[self.process]

    def parts(self, rows: Int[np.ndarray, " m"]) -> Iterator[Any]:
        """This process's sets among `rows`, in copies of a bounded size."""
        own, size = self.own(rows), max(2**25 // self.sets[0].size, 1)
        return (self.sets.take(own[start : start + size]) for start in range(0, len(own), size))

    def collect(self, fn: Callable[[Any], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """`fn` of the sets at ascending `rows`, wherever they are held."""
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


def _gather(array: np.ndarray, mesh: Mesh | None) -> list[np.ndarray]:
    return processes.gather(array) if mesh is not None and mesh.is_multi_process else [array]
