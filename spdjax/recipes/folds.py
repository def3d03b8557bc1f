"""Cross-validation that leaves out one source of sets at a time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Folds(NamedTuple):
    """The groups that are left out, one at a time."""

    labels: Int[np.ndarray, " n"]
    blocks: list[Int[np.ndarray, "groups size"]]  # the rows of the groups of each size
    scored: Bool[np.ndarray, " n"]  # false if no other group holds the set's class

    @classmethod
    def of(cls, labels: Int[np.ndarray, " n"], groups: Int[np.ndarray, " n"]) -> "Folds":
        """If the groups leave fewer than two classes to score, each set is left out alone."""
        divided = np.bincount(np.unique([labels, groups], axis=1)[0]) > 1
        if divided.sum() < 2:
            groups, divided = np.arange(len(labels)), np.ones_like(divided)
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        blocks = [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
        return cls(labels, blocks, divided[labels])

    @property
    def groups(self) -> int:
        """The number of groups."""
        return sum(map(len, self.blocks))

    def sizes_left(self, weights: Float[np.ndarray, " n"]) -> Float[np.ndarray, "n classes"]:
        """The weight of each class while each set's group is left out."""
        members = weights[:, None] * (self.labels[:, None] == np.unique(self.labels))
        sizes = np.tile(members.sum(0), (len(members), 1))
        for rows in self.blocks:
            sizes[rows] -= members[rows].sum(1, keepdims=True)
        return sizes
