"""What an archive holds, as seen and changed within one transaction.

The head lists the blobs of the model and of the pages. The pages list the sets, and each set
names its long codes, which are one blob a window. Sets and windows are numbered in page order.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int, UInt8

from spdjax import storage
from spdjax.archive import roots
from spdjax.archive.pages import Entry, Page, paged
from spdjax.archive.store import HEAD, Store

VERSION = 1


class Member(NamedTuple):
    """A set in an archive."""

    name: str
    label: str | None
    path: str  # its file or folder, which is its name unless an array file holds several sets


@dataclass
class Head:
    home: str  # the archive's folder when it was last written
    version: int = VERSION
    next_key: int = 1
    model: int = 0  # this and the next two fields are keys of blobs, and 0 means none
    scanner: int = 0  # the encoder of the short codes
    pages: list[int] = field(default_factory=list)
    window_type: Any = None  # NumPy's description of a long code
    unlearned: int = 0  # how many windows have been added since the scanner was fitted
    roots: dict[str, Any] = field(default_factory=dict)  # each key's path, and if it is followed
    drafts: dict[str, Any] = field(default_factory=dict)  # the digest and blobs of half-read videos
    building: list[str] = field(default_factory=list)  # the paths of an unfinished first run


class Catalogue:
    def __init__(self, store: Store, home: str, head: Head | None = None) -> None:
        self.store = store
        self.head = head or _read_head(store)
        if self.head.home != home:
            self.head.roots = roots.relocated(self.head.roots, self.entries(), self.head.home, home)
            self.head.home = home

    @cached_property
    def pages(self) -> list[Page]:
        return [Page.loads(self.store.get(key)) for key in self.head.pages]

    @cached_property
    def model(self) -> Any:
        return self._record(self.head.model)

    @cached_property
    def scanner(self) -> Any:
        return self._record(self.head.scanner) if self.head.scanner else None

    @property
    def window_type(self) -> np.dtype:
        return np.lib.format.descr_to_dtype(self.head.window_type)

    def __len__(self) -> int:
        return sum(len(page.counts) for page in self.pages)

    def entries(self) -> Iterator[Entry]:
        return chain.from_iterable(page.entries for page in self.pages)

    def entry(self, number: int) -> Entry:
        for page in self.pages:
            if number < len(page.counts):
                return page.entries[number]
            number -= len(page.counts)
        raise IndexError(number)

    def path(self, entry: Entry) -> str:
        """Where a set's file or folder is now."""
        if not entry.root:
            return entry.path
        return os.path.normpath(f"{self.head.roots[entry.root][0]}{os.sep}{entry.path}")

    def name(self, entry: Entry) -> str:
        return self.path(entry) + entry.part

    def member(self, entry: Entry) -> Member:
        return Member((path := self.path(entry)) + entry.part, entry.label or None, path)

    def column(self, name: str) -> np.ndarray:
        """One of the arrays of `Page`, over all pages."""
        return np.concatenate([getattr(page, name) for page in self.pages] or [np.zeros(0, int)])

    def keys(self) -> Int[np.ndarray, " windows"]:
        """The key of each window's long code, or 0 if it has none."""
        counts, firsts = self.column("counts"), self.column("firsts")
        keys = (firsts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
        return keys * (firsts > 0).repeat(counts)

    def windows(self, keys: np.ndarray) -> np.ndarray:
        """The long codes with these keys."""
        return np.frombuffer(b"".join(map(self.store.get, keys.tolist())), self.window_type)

    def check(self) -> None:
        """Read every blob that is in use, which refuses one that is damaged or missing."""
        drafts = chain.from_iterable(keys for _, keys in self.head.drafts.values())
        for key in chain([self.head.model, self.head.scanner], drafts, self.keys().tolist()):
            self.store.get(key)

    def keep(self, blobs: Sequence[bytes]) -> int:
        """Store blobs under consecutive new keys, and return the first."""
        first = self.head.next_key
        self.store.put(enumerate(blobs, first))
        self.head.next_key += len(blobs)
        return first

    def revise(self, change: Callable[[Entry], Entry | None]) -> int:
        """Put `change(entry)` in the place of each entry, or drop it for None. Count the drops."""
        pages, dropped = [], 0
        for page in self.pages:
            entries = [*map(change, page.entries)]
            for entry, first, count in zip(entries, page.firsts, page.counts, strict=True):
                dropped += entry is None
                if entry is None and first:
                    self.store.delete(int(first), int(count))
            pages.append(page if entries == page.entries else page.revised(entries))
        self.set_pages(pages)
        return dropped

    def forget(self, is_gone: Callable[[str], bool]) -> None:
        """Drop the drafts at paths that are gone, and the roots that are of no more use."""
        for path in [*filter(is_gone, self.head.drafts)]:
            self.discard_draft(path)
        used = {entry.root for entry in self.entries()}
        for key, (path, is_followed) in [*self.head.roots.items()]:
            if key not in used and (is_gone(path) or not is_followed):
                del self.head.roots[key]

    def discard_draft(self, path: str) -> None:
        for key in self.head.drafts.pop(path, ("", []))[1]:
            self.store.delete(key)

    def append(
        self,
        entries: list[Entry],
        counts: Int[np.ndarray, " sets"],
        windows: np.ndarray | None,
        model_codes: UInt8[np.ndarray, "windows _"],
        short_codes: UInt8[np.ndarray, "windows _"],
    ) -> None:
        """Add sets, with the long and the short codes of all their windows."""
        firsts = np.zeros_like(counts)
        if windows is not None:
            self.head.window_type = windows.dtype.descr
            firsts = self.keep([window.tobytes() for window in windows]) + counts.cumsum() - counts
            self.head.unlearned += len(windows)
        pages, columns = list(self.pages), [counts, firsts, model_codes, short_codes]
        if pages and not pages[-1].is_full:
            last = pages.pop()
            earlier = last.counts, last.firsts, last.model_codes, last.short_codes
            entries = last.entries + entries
            columns = [np.concatenate(pair) for pair in zip(earlier, columns, strict=True)]
        self.set_pages(pages + paged(entries, *columns))

    def set_pages(self, pages: list[Page]) -> None:
        """Make these the pages. Only those that are new are written."""
        old = {id(page): key for page, key in zip(self.pages, self.head.pages, strict=True)}
        pages = [page for page in pages if len(page.counts)]
        self.head.pages = [old.pop(id(page), 0) or self.keep([page.dumps()]) for page in pages]
        self.pages = pages
        for key in old.values():
            self.store.delete(key)

    def save_head(self) -> None:
        self.store.put([(HEAD, json.dumps(asdict(self.head)).encode())])

    def _record(self, key: int) -> Any:
        return storage.loads(self.store.get(key), name=str(self.store.name))


def _read_head(store: Store) -> Head:
    fields = json.loads(store.get(HEAD))
    if fields["version"] > VERSION:
        raise ValueError(
            f"{store.name} is an archive of version {fields['version']}, and this release reads up "
            f"to {VERSION}: upgrade spdjax"
        )
    return Head(**fields)
