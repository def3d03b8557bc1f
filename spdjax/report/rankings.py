"""Queries beside their nearest sets, with the names and labels that people read."""

from typing import NamedTuple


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
    predicted: str
