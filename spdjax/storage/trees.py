"""Turn a tree of records and containers into JSON and a list of arrays, and back again."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from spdjax.storage import records
from spdjax.storage.layout import Contents


def describe(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON form of `node`. Its arrays are added to `arrays`."""
    match node:
        case records.Record():
            fields = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
            return {"record": records.tag_of(type(node)), "fields": describe(fields, arrays)}
        case Mapping():
            for key in (key for key in node if not isinstance(key, str)):
                raise TypeError(f"cannot save a dict with the key {key!r}: use strings")
            return {"dict": {key: describe(value, arrays) for key, value in node.items()}}
        case tuple():
            return {"tuple": describe(list(node), arrays)}
        case list():
            return [describe(item, arrays) for item in node]
        case np.ndarray() | jax.Array():
            array = np.asarray(node, order="C")
            if array.dtype.kind != "U" and (array.dtype.kind not in "biuf" or array.itemsize > 8):
                raise TypeError(f"cannot save an array of {array.dtype}: use numbers or strings")
            array, name = array.astype(array.dtype.newbyteorder("<"), copy=False), str(len(arrays))
            arrays[name] = array.reshape(-1).view(np.uint32) if array.dtype.kind == "U" else array
            return {"array": name, "dtype": array.dtype.str, "shape": array.shape}
        case np.generic():
            return node.item()
        case None | bool() | int() | float() | str():
            return node
    raise TypeError(f"cannot save a {type(node).__name__}: make it a spdjax.storage.Record")


def rebuild(node: Any, contents: Contents, copy: bool) -> Any:
    """The tree that `node` describes. Without `copy`, its arrays are views of `contents`."""
    match node:
        case {"record": name, "fields": fields}:
            record = records.by_class_name(name) if contents.version == 1 else records.by_tag(name)
            return records.construct(record, rebuild(fields, contents, copy))
        case {"dict": items}:
            return {key: rebuild(value, contents, copy) for key, value in items.items()}
        case {"tuple": items}:
            return tuple(rebuild(items, contents, copy))
        case {"array": name, "dtype": dtype, "shape": shape}:
            array = contents.tensors[name].view(dtype).reshape(shape)
            return np.array(array) if copy else array
        case list():
            return [rebuild(item, contents, copy) for item in node]
    return node
