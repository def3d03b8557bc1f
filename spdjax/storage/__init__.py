"""Trees of arrays and plain values in one versioned file, with checksums and no pickle."""

import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from spdjax.storage import layout, trees
from spdjax.storage.layout import FORMAT_VERSION, Contents
from spdjax.storage.records import Record, by_tag
from spdjax.storage.writing import PathLike, check_writable, locked, replacing, version

__all__ = [
    "FORMAT_VERSION",
    "PathLike",
    "Record",
    "check_writable",
    "dumps",
    "is_archive",
    "load",
    "load_unchecked",
    "loads",
    "locked",
    "replacing",
    "save",
    "version",
]

T = TypeVar("T")

INDEX_TAG = "spdjax/SavedIndex"  # an archive opens as an index too
_SQLITE = b"SQLite format 3\0"


def save(path: PathLike, tree: Any) -> None:
    """Write nested records, dicts, lists, tuples, arrays and JSON values, atomically."""
    pieces = _pieces(tree)
    with replacing(path) as scratch:
        try:
            with scratch.open("wb") as file:
                file.writelines(pieces)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error


def dumps(tree: Any) -> bytes:
    """The bytes that `save` would write."""
    return b"".join(_pieces(tree))


def load(path: PathLike, kind: type[T] = object, *, mmap: bool = False) -> T:  # type: ignore[assignment]
    """Read a saved model, encoder, index or tree. Given a `kind`, anything else is an error.

    Arrays come back as NumPy's, and stay on disk with `mmap`.
    """
    contents = None if is_archive(path) else _mapped(path)
    saved = by_tag(INDEX_TAG) if contents is None else type(_tree(contents, object, copy=False))
    if contents is None or getattr(saved, "_opens_as", None):
        owner = saved._opens_as  # type: ignore[attr-defined]
        if not issubclass(owner, kind):
            raise ValueError(f"{path} holds an {owner.__name__.lower()}, not a {kind.__name__}")
        return owner.load(path, mmap=mmap)
    contents.check_all()
    return _tree(contents, kind, copy=not mmap)


def is_archive(path: PathLike) -> bool:
    """Whether a file is an SQLite database, as the file of a `spdjax.Archive` is."""
    with Path(path).open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def loads(saved: bytes, kind: type[T] = object, *, name: str = "the saved data") -> T:  # type: ignore[assignment]
    """Read a `kind` from what `dumps` returned. Errors call the bytes by `name`."""
    contents = Contents(np.frombuffer(saved, np.uint8), name)
    contents.check_all()
    return _tree(contents, kind, copy=True)


def load_unchecked(path: PathLike, kind: type[T]) -> tuple[T, Contents]:
    """Map a file without reading its arrays. Check each with the `Contents` before using it."""
    contents = _mapped(path)
    return _tree(contents, kind, copy=False), contents


def _pieces(tree: Any) -> list[memoryview]:
    arrays: dict[str, np.ndarray] = {}
    return layout.pieces(json.dumps(trees.describe(tree, arrays)), arrays)


def _mapped(path: PathLike) -> Contents:
    # The file is opened only once, so a save by another process cannot mix two versions.
    with Path(path).open("rb") as file:
        whole = np.memmap(file, np.uint8, "r") if file.read(1) else np.empty(0, np.uint8)
    return Contents(whole, str(path))


def _tree(contents: Contents, kind: type[T], copy: bool) -> T:
    try:
        tree = trees.rebuild(json.loads(contents.tree), contents, copy)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"cannot read {contents.name}: {error}") from error
    if not isinstance(tree, kind):
        raise ValueError(f"{contents.name} holds a {type(tree).__name__}, not a {kind.__name__}")
    return tree
