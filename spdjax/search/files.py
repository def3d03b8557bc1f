"""Reading and writing an index. Damage is refused, and no write undoes another writer's work."""

import importlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spdjax import storage
from spdjax.search.engine import Engine
from spdjax.search.items import Items


class SavedIndex(storage.Record, tag=storage.INDEX_TAG):
    """An index as its file holds it."""

    encoder: Any
    columns: dict[str, np.ndarray]  # codes, ids and, if there are any, labels
    next_id: int


class Files:
    """Reads and writes one index, and remembers which version of a file it was read from."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._read: dict[Path, Any] = {}

    def own(self, path: storage.PathLike) -> Path:
        """The file to which this process saves."""
        if (own := self._engine.own_file(path)) is None:
            raise ValueError(f"each process saves its own shard: put {{process}} in {path}")
        return Path(own).resolve()

    def read(self, path: storage.PathLike, mmap: bool) -> tuple[Any, Items, int]:
        """The encoder, this process's shard of the items, and the next default id."""
        engine, own = self._engine, self._engine.own_file(path)
        self._read = {Path(own or path).resolve(): storage.version(own or path)}
        if storage.is_archive(own or path):
            index, check = _archive(own or path).to_index(), None
            columns = {"codes": index.codes, "ids": index.ids, "labels": index.labels}
            saved = SavedIndex(index.encoder, columns, 0)
        else:
            saved, contents = storage.load_unchecked(own or path, SavedIndex)
            contents.check_all(but=saved.columns.values())
            check = contents.check
        shards, shard = (engine.shards, engine.shard) if own is None else (1, 0)
        columns = {name: np.array_split(x, shards)[shard] for name, x in saved.columns.items()}
        items = Items(columns, check=check)
        if mmap:
            return saved.encoder, items, saved.next_id
        encoder, columns = jax.tree.map(_in_memory, (saved.encoder, items.columns))
        return encoder, Items(columns), saved.next_id

    def write(self, path: storage.PathLike, saved: SavedIndex) -> None:
        own = self.own(path)
        with storage.locked(own):
            read = self._read.get(own)
            if read and storage.version(own) not in (read, None):
                raise ValueError(
                    f"{path} has changed since this index was loaded from it, and is left as it "
                    "is: save under another name, or make the change inside Index.editing"
                )
            if read and own.exists() and storage.is_archive(own):  # it must stay an archive
                _archive(own)._write_back(saved.columns)
            else:
                saved.save(own)
            if read:
                self._read = {own: storage.version(own)}


def _archive(path: storage.PathLike) -> Any:
    """The `spdjax.Archive` at `path`. Its package is built on this one, so it is imported late."""
    return importlib.import_module("spdjax.archive").Archive(path)


def _in_memory(leaf: Any) -> Any:
    return np.array(leaf) if isinstance(leaf, np.memmap) else leaf
