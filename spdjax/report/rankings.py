"""Queries beside their nearest sets, with the names and labels that people read."""

from typing import Any, NamedTuple

import numpy as np

from spdjax import data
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


def rank(index: Index, queries: data.Sets, k: int) -> list[Ranking]:
    """The `k` nearest sets of each query. One without a label has the index's, if it is there."""
    distances, ids = index.search(queries, min(k, len(index)))
    names = texts(queries.names, len(queries))
    known: dict[str, str] = {}
    if index.labels is not None:
        wanted = np.isin(index.ids.astype(str, copy=False), [*ids.ravel().astype(str), *names])
        known = dict(zip(texts(index.ids[wanted]), texts(index.labels[wanted]), strict=True))
    labels = [""] * len(names) if queries.labels is None else texts(queries.labels)
    return [
        Ranking(
            Item(name, label or known.get(name) or None),
            [Item(n, known.get(n) or None, d) for n, d in zip(texts(found), far, strict=True)],
        )
        for name, label, found, far in zip(names, labels, ids, distances.tolist(), strict=True)
    ]


def texts(column: Any, count: int = 0) -> list[str]:
    """A column as text, so that the label 1 equals the folder "1". A missing one counts up."""
    return [str(value) for value in (range(count) if column is None else column)]
