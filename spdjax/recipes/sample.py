"""A sample of the training sets, and its folds, which leave out one source at a time."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from spdjax.recipes import duplicates
from spdjax.recipes.training_data import TrainingData


class Folds(NamedTuple):
    """The groups that are left out, one at a time."""

    groups: int  # their number
    blocks: list[Int[np.ndarray, "groups size"]]  # the positions of the groups of each size
    scored: Bool[np.ndarray, " m"]  # false if no other group holds the set's class


class Sample:
    """The training sets at ascending `rows`, whichever processes hold them."""

    def __init__(self, training: TrainingData, rows: Int[np.ndarray, " m"]) -> None:
        self.training, self.rows = training, rows
        self.labels, self.weights = training.labels[rows], training.weights[rows]

    def __len__(self) -> int:
        return len(self.rows)

    def parts(self) -> Iterator[tuple[Int[np.ndarray, " b"], Any]]:
        """This process's sets, a bounded number at a time, after their positions in the sample."""
        held = np.flatnonzero(self.training.holds(self.rows))
        for part in self.training.parts(self.rows):
            yield held[: len(part)], part
            held = held[len(part) :]

    def collect(self, fn: Callable[[Any], np.ndarray]) -> np.ndarray:
        """The result of `fn(sets)` for each set."""
        return self.training.collect(fn, self.rows)

    def total(
        self, fn: Callable[[Any, np.ndarray], np.ndarray], factors: Float[np.ndarray, " m"]
    ) -> np.ndarray:
        """The sum of `fn(sets, their factors)` over all parts of the sample."""
        own = sum(fn(part, factors[positions]) for positions, part in self.parts())
        return np.asarray(sum(self.training.gather(np.asarray(own))))

    @cached_property
    def folds(self) -> Folds:
        """The sets in their given groups, or else with their near-duplicates.

        If the groups leave fewer than two classes to score, each set is left out alone.
        """
        if self.training.groups is None:
            kind = type(self.training.sets)
            groups = duplicates.groups(kind, self.collect(duplicates.summaries), self.labels)
        else:
            groups = self.training.groups[self.rows]
        divided = np.bincount(np.unique([self.labels, groups], axis=1)[0]) > 1
        if divided.sum() < 2:
            groups, divided = np.arange(len(self)), np.ones_like(divided)
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        blocks = [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
        return Folds(sum(map(len, blocks)), blocks, divided[self.labels])
