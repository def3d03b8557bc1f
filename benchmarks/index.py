"""Filling, saving and loading an index, on random codes."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.testing import assert_array_equal

from benchmarks.timing import Options, Row, compare
from spdjax import Index


def rows(options: Options) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    database = rng.integers(0, 256, (10**6, 8), np.uint8)
    for count, size in [(10**6, 10**6), (4097, 1)][: 1 if options.quick else 2]:
        yield _adding(database[:count], size)
    with tempfile.TemporaryDirectory() as folder:
        yield from _files(database, Path(folder))


def _adding(database: np.ndarray, size: int) -> Row:
    ids = np.arange(len(database))
    batches = [(database[i : i + size], ids[i : i + size]) for i in range(0, len(ids), size)]

    def filled(index: Any, add: str) -> Any:
        for batch in batches:
            getattr(index, add)(*batch)
        return index

    return compare(
        f"`Index.add`, {len(ids):,} random codes with ids, {size:,} at a time",
        lambda: filled(Index(), "add"),
        {"Faiss IndexBinaryIDMap": lambda: filled(_empty_peer(), "add_with_ids")},
        _same_items,
    )


def _files(database: np.ndarray, folder: Path) -> Iterator[Row]:
    index, peer = Index.from_codes(database), _empty_peer()
    peer.add_with_ids(database, index.ids)
    ours, theirs = folder / "ours", str(folder / "theirs")

    def write() -> None:
        faiss.write_index_binary(peer, theirs)
        with Path(theirs).open("rb+") as file:
            os.fsync(file.fileno())

    size = f"{len(database):,} random codes with ids"
    save, load = partial(index.save, ours), partial(Index.load, ours)
    yield compare(f"`Index.save`, {size}", save, {"Faiss, then fsync": write}, lambda *_: None)
    read = partial(faiss.read_index_binary, theirs)
    yield compare(f"`Index.load`, {size}", load, {"Faiss": read}, _same_items)


def _empty_peer() -> Any:
    return faiss.IndexBinaryIDMap(faiss.IndexBinaryFlat(64))


def _equal(ours: np.ndarray, theirs: np.ndarray) -> None:
    assert_array_equal(ours, theirs)


def _same_items(ours: Index, theirs: Any) -> None:
    assert_array_equal(ours.codes, theirs.index.reconstruct_n(0, theirs.ntotal))
    assert_array_equal(ours.ids, faiss.vector_to_array(theirs.id_map))
