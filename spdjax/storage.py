"""Trees of arrays and plain values in one versioned file, with no pickle.

The file is a safetensors file whose metadata describes the tree in JSON.
"""

import dataclasses
import importlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import struct

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]
T = TypeVar("T")

_RECORDS: dict[str, type] = {}
_RECORD_HOMES = ("data", "search", "train", "encoders", "baselines")  # imported if a name is new


class Record(struct.PyTreeNode):
    """A frozen pytree that can be saved. Its class and field names are part of the file format."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        built_in = cls.__module__.startswith("spdjax.")
        owner = ((_RECORDS.get if built_in else _record)(cls.__name__) or cls).__module__
        if owner != cls.__module__ and owner.startswith("spdjax."):
            raise TypeError(f"saved files know {cls.__name__} as {owner}'s: choose another name")
        _RECORDS[cls.__name__] = cls

    def save(self, path: PathLike) -> None:
        """Write this object to `path`, atomically. `spdjax.load` reads it back."""
        save(path, self)


def _record(name: str) -> type | None:
    """The record class of that name, if the package or an imported module has one."""
    for home in _RECORD_HOMES:
        if name not in _RECORDS:
            importlib.import_module(f"spdjax.{home}")
    return _RECORDS.get(name)


def check_writable(path: PathLike) -> None:
    """Raise an OSError that names `path`, if `replacing` it is bound to fail."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {target.parent} is read-only")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, so name a file")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        scratch.touch()
        mode = (target if target.exists() else scratch).stat().st_mode
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.chmod(mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def save(path: PathLike, tree: Any) -> None:
    """Write nested records, dicts, lists, tuples, arrays and JSON values, atomically."""
    arrays: dict[str, np.ndarray] = {}
    metadata = {"spdjax": str(FORMAT_VERSION), "tree": json.dumps(_describe(tree, arrays))}
    with replacing(path) as scratch:
        try:
            safetensors.numpy.save_file(arrays, scratch, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error


def load(path: PathLike, kind: type[T] = object, *, mmap: bool = False) -> T:  # type: ignore[assignment]
    """Read a `kind` that `save` wrote. Arrays are NumPy's, and stay on disk with `mmap`."""
    with Path(path).open("rb") as file:
        try:
            with safetensors.safe_open(path, "numpy") as checked:
                metadata = checked.metadata() or {}
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is truncated or is not a spdjax file") from error
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size))
        body = np.memmap(file, np.uint8, "r")[8 + header_size :]
    if "spdjax" not in metadata:
        raise ValueError(f"{path} is not a spdjax file")
    if int(metadata["spdjax"]) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {metadata['spdjax']}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade spdjax"
        )
    del header["__metadata__"]
    buffers = {name: body[slice(*entry["data_offsets"])] for name, entry in header.items()}
    tree = _rebuild(json.loads(metadata["tree"]), buffers, mmap)
    if not isinstance(tree, kind):
        raise ValueError(f"{path} holds a {type(tree).__name__}, not a {kind.__name__}")
    return tree


def _describe(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON form of `node`. Its arrays are added to `arrays`."""
    match node:
        case Record():
            fields = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
            return {"record": type(node).__name__, "fields": _describe(fields, arrays)}
        case Mapping():
            for key in (key for key in node if not isinstance(key, str)):
                raise TypeError(f"cannot save a dict with the key {key!r}: use strings")
            return {"dict": {key: _describe(value, arrays) for key, value in node.items()}}
        case tuple():
            return {"tuple": _describe(list(node), arrays)}
        case list():
            return [_describe(item, arrays) for item in node]
        case np.ndarray() | jax.Array():
            array = np.asarray(node, order="C")  # safetensors ignores strides
            if array.dtype.kind not in "biufU":
                raise TypeError(f"cannot save an array of {array.dtype}: use numbers or strings")
            array, name = array.astype(array.dtype.newbyteorder("<"), copy=False), str(len(arrays))
            arrays[name] = array.reshape(-1).view(np.uint32) if array.dtype.kind == "U" else array
            return {"array": name, "dtype": array.dtype.str, "shape": array.shape}
        case np.generic():
            return node.item()
        case None | bool() | int() | float() | str():
            return node
    raise TypeError(f"cannot save a {type(node).__name__}: make it a spdjax.storage.Record")


def _rebuild(node: Any, buffers: Mapping[str, np.ndarray], mmap: bool) -> Any:
    match node:
        case {"record": name, "fields": fields}:
            if (record := _record(name)) is None:
                raise ValueError(f"the file holds a {name}: import the module that defines it")
            return record(**_rebuild(fields, buffers, mmap))
        case {"dict": items}:
            return {key: _rebuild(value, buffers, mmap) for key, value in items.items()}
        case {"tuple": items}:
            return tuple(_rebuild(items, buffers, mmap))
        case {"array": name, "dtype": dtype, "shape": shape}:
            array = buffers[name].view(dtype).reshape(shape)
            return array if mmap else np.array(array)
        case list():
            return [_rebuild(item, buffers, mmap) for item in node]
    return node
