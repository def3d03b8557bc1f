"""Queries beside their nearest sets, with the names and labels that people read."""

from typing import Any, NamedTuple

import numpy as np

from spdjax import data
from spdjax.distances import Hamming
from spdjax.search import Index


class Item(NamedTuple):
    name: str
    label: str | None = None
    distance: float | None = None

    def agrees(self, other: "Item") -> bool | None:
        """Whether the labels are equal, or None if one is unknown."""
        return self.label == other.label if self.label and other.label else None


class Ranking(NamedTuple):
    query: Item
    matches: list[Item]
    predicted: str | None = None


def items(sets: data.Sets) -> list[Item]:
    """The name and label of each set."""
    labels = [""] * len(sets) if sets.labels is None else texts(sets.labels)
    names = texts(sets.names, len(sets))
    return [Item(name, label or None) for name, label in zip(names, labels, strict=True)]


def rank(index: Index, queries: list[Item], codes: np.ndarray, k: int) -> list[Ranking]:
    """The `k` nearest sets of each query. One without a label has the index's, if it is there."""
    distances, ids = index.search(Hamming(codes), min(k, len(index)))
    known: dict[str, str] = {}
    if index.labels is not None:
        names = [*ids.ravel().astype(str), *(query.name for query in queries)]
        wanted = np.isin(index.ids.astype(str, copy=False), names)
        known = dict(zip(texts(index.ids[wanted]), texts(index.labels[wanted]), strict=True))
    return [
        Ranking(
            Item(name, label or known.get(name) or None),
            [Item(n, known.get(n) or None, d) for n, d in zip(texts(found), far, strict=True)],
        )
        for (name, label, _), found, far in zip(queries, ids, distances.tolist(), strict=True)
    ]


def texts(column: Any, count: int = 0) -> list[str]:
    """A column as text, so that the label 1 equals the folder "1". A missing one counts up."""
    return [str(value) for value in (range(count) if column is None else column)]
