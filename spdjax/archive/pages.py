"""A page of the catalogue: some sets, and the short codes of their windows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int, UInt8

from spdjax import storage

# Adding a set rewrites only the last page, so these bound the cost of a small addition.
MOST_WINDOWS, MOST_SETS = 2**14, 2**11


class Entry(NamedTuple):
    """One set. The last three fields identify its files, as `identity.Identity` explains."""

    root: str  # the key of the folder or file that it was found in, or "" if it has none
    path: str  # relative to that root
    part: str = ""  # "#3" for one of several sets in an array file
    label: str = ""
    stamp: str = ""
    sample: str = ""
    digest: str = ""


@dataclass(frozen=True)
class Page:
    text: UInt8[np.ndarray, " bytes"]  # the entries as JSON, which a search seldom has to parse
    counts: Int[np.ndarray, " sets"]  # how many windows each set has
    firsts: Int[np.ndarray, " sets"]  # the key of its first long code, or 0 if it has none
    model_codes: UInt8[np.ndarray, "windows _"]  # of no width, if there is no trained model
    short_codes: UInt8[np.ndarray, "windows _"]  # of no width, until they have been learned

    @classmethod
    def loads(cls, blob: bytes) -> Self:
        return cls(*storage.loads(blob, list))

    def dumps(self) -> bytes:
        columns = self.text, self.counts, self.firsts, self.model_codes, self.short_codes
        return storage.dumps(list(columns))

    @cached_property
    def entries(self) -> list[Entry]:
        return [Entry(*fields) for fields in json.loads(self.text.tobytes())]

    @property
    def is_full(self) -> bool:
        return len(self.counts) >= MOST_SETS or len(self.model_codes) >= MOST_WINDOWS

    def revised(self, entries: Sequence[Entry | None]) -> Self:
        """With a new entry in place of each old one. None drops the set."""
        sets = np.array([entry is not None for entry in entries], bool)
        windows = sets.repeat(self.counts)
        return replace(
            self,
            text=as_text([entry for entry in entries if entry]),
            counts=self.counts[sets],
            firsts=self.firsts[sets],
            model_codes=self.model_codes[windows],
            short_codes=self.short_codes[windows],
        )


def as_text(entries: Sequence[Entry]) -> UInt8[np.ndarray, " bytes"]:
    return np.frombuffer(json.dumps(entries, separators=(",", ":")).encode(), np.uint8)


def paged(
    entries: Sequence[Entry],
    counts: np.ndarray,
    firsts: np.ndarray,
    model_codes: np.ndarray,
    short_codes: np.ndarray,
) -> list[Page]:
    """Columns of any length as pages, each of which is full but the last."""
    offsets, pages, start = np.cumsum([0, *counts]), [], 0
    while start < len(entries):
        by_windows = int(np.searchsorted(offsets, offsets[start] + MOST_WINDOWS))
        stop = min(by_windows, start + MOST_SETS, len(entries))
        sets, windows = slice(start, stop), slice(offsets[start], offsets[stop])
        codes = model_codes[windows], short_codes[windows]
        pages.append(Page(as_text(entries[sets]), counts[sets], firsts[sets], *codes))
        start = stop
    return pages
