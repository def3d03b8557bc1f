"""To and from a plain `Index`, which has a model and one code for each set, but no long codes."""

import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from spdjax import codes, sketches
from spdjax.archive import roots, scanning
from spdjax.archive.catalogue import Catalogue
from spdjax.archive.hasher import BITS, SketchHasher
from spdjax.archive.pages import Entry
from spdjax.search import Index

_PART = re.compile(r"(.*?\.(?:npy|npz|mat))(#.*)", re.IGNORECASE | re.DOTALL)


def take_in(index: Index, catalogue: Catalogue, rows: Any = slice(None)) -> None:
    """Add the items at `rows`. An id that is an absolute path is taken for the set's file."""
    entries = []
    for name, label in zip(*(column[rows].tolist() for column in _texts(index)), strict=True):
        split = _PART.fullmatch(name)
        path, part = split.groups() if split else (name, "")
        if os.path.isabs(name):  # noqa: PTH117
            folder, file = os.path.split(path)
            root = roots.key_of(catalogue.head.roots, folder, False)
            entries.append(Entry(root, file, part, label))
        else:
            entries.append(Entry("", name, "", label))
    if entries:
        width = catalogue.scanner.bits // 8 if catalogue.scanner else 0
        short_codes = np.zeros((len(entries), width), np.uint8)
        catalogue.append(entries, np.ones(len(entries), int), None, index.codes[rows], short_codes)


def as_index(catalogue: Catalogue) -> Index:
    """The sets by their names. A long video's code stands for all its windows together."""
    model, entries = catalogue.model, list(catalogue.entries())
    if hasattr(model, "bits"):
        packed = _voted(catalogue) if entries else np.zeros((0, -(-model.bits // 8)), np.uint8)
    elif entries:
        keys, starts = catalogue.keys(), catalogue.column("counts").cumsum()[:-1]
        model = SketchHasher.of(model, sketches.Scanner.fit(scanning.sample(catalogue), BITS))
        features = [model.pooled(catalogue.windows(own)) for own in np.split(keys, starts)]
        packed = codes.from_signs(np.array(features))
    else:
        raise ValueError(f"{catalogue.store.name} is empty, so no codes can be learned from it")
    index = Index(model)
    index.add_codes(packed, [*map(catalogue.name, entries)], [entry.label for entry in entries])
    return index


def write_back(index: Index, catalogue: Catalogue) -> None:
    """Make the catalogue hold the index's items. Those that are as they were keep their moments."""
    rows = {item: row for row, item in enumerate(_items(index))}
    kept = [rows.get(item) for item in _items(as_index(catalogue))]
    new = np.setdiff1d(np.arange(len(index)), [row for row in kept if row is not None]).astype(int)
    if len(new) and not hasattr(catalogue.model, "bits"):
        raise ValueError(
            f"{catalogue.store.name} needs the moments of new sets, which an Index does not keep: "
            "add them with spdjax.Archive, or save under another name"
        )
    places = iter(kept)
    catalogue.revise(lambda entry: None if next(places) is None else entry)
    take_in(index, catalogue, new)


def _voted(catalogue: Catalogue) -> np.ndarray:
    """For each set, the bits that most of its windows have."""
    counts, packed = catalogue.column("counts"), catalogue.column("model_codes")
    if len(packed) == len(counts):
        return packed
    votes = np.add.reduceat(codes.unpack(packed), counts.cumsum() - counts, dtype=np.int32)
    return codes.pack(2 * votes >= counts[:, None])


def _texts(index: Index) -> tuple[np.ndarray, np.ndarray]:
    labels = np.full(len(index), "") if index.labels is None else index.labels
    return index.ids.astype(str), labels.astype(str)


def _items(index: Index) -> Iterator[tuple[str, str, bytes]]:
    return zip(*_texts(index), map(bytes, index.codes), strict=True)
