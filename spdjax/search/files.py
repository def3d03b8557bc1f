"""Reading and writing an index. Damage is refused, and no write undoes another writer's work."""

import importlib
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spdjax import storage
from spdjax.search.items import Items


class SavedIndex(storage.Record, tag=storage.INDEX_TAG):
    """An index as its file holds it."""

    encoder: Any
    columns: dict[str, np.ndarray]  # codes, ids and, if there are any, labels
    next_id: int


class Files:
    """Reads and writes one process's shard of an index, and remembers the version that it read."""

    def __init__(self, shard: int, shards: int) -> None:
        self._shard, self._shards = shard, shards
        self._versions: dict[Path, Any] = {}

    def own(self, path: storage.PathLike) -> Path:
        """The file to which this process saves."""
        if self._shards > 1 and "{process}" not in os.fspath(path):
            raise ValueError(f"each process saves its own shard: put {{process}} in {path}")
        return Path(self._filled_in(path)).resolve()

    def read(self, path: storage.PathLike, mmap: bool) -> tuple[Any, Items, int]:
        """The encoder, this process's shard of the items, and the next default id."""
        file, check = self._filled_in(path), None
        self._versions = {Path(file).resolve(): storage.version(file)}
        if storage.is_archive(file):
            index = _archive(file).to_index()
            columns = {"codes": index.codes, "ids": index.ids, "labels": index.labels}
            saved = SavedIndex(index.encoder, columns, 0)
        else:
            saved, contents = storage.load_unchecked(file, SavedIndex)
            contents.check_all(but=saved.columns.values())
            check = contents.check
        shards, shard = (1, 0) if "{process}" in os.fspath(path) else (self._shards, self._shard)
        columns = {name: np.array_split(x, shards)[shard] for name, x in saved.columns.items()}
        items = Items(columns, check=check)
        if mmap:
            return saved.encoder, items, saved.next_id
        encoder, columns = jax.tree.map(_in_memory, (saved.encoder, items.columns))
        return encoder, Items(columns), saved.next_id

    def write(self, file: Path, saved: SavedIndex) -> None:
        """Save to this process's `own` file, which the caller has locked."""
        read = self._versions.get(file)
        if read and storage.version(file) not in (read, None):
            raise ValueError(
                f"{file} has changed since this index was loaded from it, and is left as it is: "
                "save under another name, or make the change inside Index.editing"
            )
        if read and file.exists() and storage.is_archive(file):  # it must stay an archive
            _archive(file)._write_back(saved.columns)
        else:
            saved.save(file)
        if read:
            self._versions = {file: storage.version(file)}

    def _filled_in(self, path: storage.PathLike) -> str:
        shard = f"{self._shard}-of-{self._shards}"
        return os.fspath(path).replace("{process}", shard) if self._shards > 1 else os.fspath(path)


def _archive(path: storage.PathLike) -> Any:
    """The `spdjax.Archive` at `path`. Its package is built on this one, so it is imported late."""
    return importlib.import_module("spdjax.archive").Archive(path)


def _in_memory(leaf: Any) -> Any:
    return np.array(leaf) if isinstance(leaf, np.memmap) else leaf
