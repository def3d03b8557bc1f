"""The rows of an index: codes, ids and labels, which grow in place."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Catalog:
    """Columns of equal length. A change never touches the arrays that `columns` held before it."""

    def __init__(self, columns: dict[str, np.ndarray]) -> None:
        self._buffers = self.columns = columns

    def __len__(self) -> int:
        return len(self.columns["ids"])

    def extend(self, new: dict[str, np.ndarray]) -> None:
        """Append rows, in constant amortised time each. Nothing changes if they do not fit."""
        old, count = self.columns, len(new["codes"])
        for name, column in new.items():
            if len(column) != count:
                raise ValueError(f"there are {len(column)} {name} for {count} items: give one each")
        if new["ids"].dtype.kind == "i" and (new["ids"] == -1).any():
            raise ValueError("id -1 marks the end of a short result: give the item another")
        end = len(self) + count
        if not count:
            return
        if not len(self):
            old = {name: column[:0] for name, column in new.items()}
        if old.keys() != new.keys():
            have = "have labels: give" if "labels" in old else "have no labels: give no"
            raise ValueError(f"the items in this index {have} labels for the new ones")
        buffers = {}
        for name, column in new.items():
            if _describe(column) != _describe(old[name]):
                raise ValueError(
                    f"the index's {name} are {_describe(old[name])}, but the new ones are "
                    f"{_describe(column)}: give {name} like those it has"
                )
            buffer, dtype = self._buffers.get(name), np.result_type(old[name], column)
            if buffer is None or not len(self) or len(buffer) < end or buffer.dtype != dtype:
                buffer = np.empty((max(end, len(self) * 3 // 2), *column.shape[1:]), dtype)
                buffer[: len(self)] = old[name]
            buffer[len(self) : end] = column
            buffers[name] = buffer
        self._buffers, self.columns = buffers, {name: x[:end] for name, x in buffers.items()}

    def remove(self, ids: Any) -> int:
        doomed = self._among(ids)
        if doomed.any():
            kept = {name: np.asarray(x).compress(~doomed, 0) for name, x in self.columns.items()}
            self._buffers = self.columns = kept
        return int(doomed.sum())

    def view(self, name: str) -> np.ndarray:
        view = self.columns[name].view()
        view.flags.writeable = False
        return view

    def mask(self, allowed: Any) -> np.ndarray | None:
        """Which rows are `allowed`, given as ids or already as a mask. None allows all."""
        if allowed is None:
            return None
        mask = np.asarray(allowed)
        if mask.dtype != bool:
            return self._among(allowed)
        if mask.shape != (len(self),):
            raise ValueError(
                f"a mask needs one bool for each of {len(self)} items, not {mask.shape}"
            )
        return mask

    def _among(self, ids: Any) -> np.ndarray:
        ids, own = (
            as_ids(list(ids) if isinstance(ids, set | frozenset) else ids),
            self.columns["ids"],
        )
        if not (len(ids) and len(own)):
            return np.zeros(len(own), bool)
        if ids.dtype.kind != own.dtype.kind:
            raise TypeError(f"the index's ids are {_describe(own)}, not {_describe(ids)}")
        return np.isin(own, ids)


def as_ids(ids: Any) -> np.ndarray:
    """Ids as a vector of int64 or of strings. Paths become strings."""
    array = _plain(ids, "ids").reshape(-1)
    if array.dtype.kind == "U":
        return array
    if array.size and (array.dtype.kind not in "iu" or array.max() > 2**63 - 1):
        raise TypeError(f"ids must be strings or integers that fit int64, not {array.dtype} values")
    return array.astype(np.int64, copy=False)


def as_labels(labels: ArrayLike) -> np.ndarray:
    return np.atleast_1d(_plain(labels, "labels"))


def _plain(values: Any, name: str) -> np.ndarray:
    """An array of numbers or of strings, where NumPy alone would turn a mix into strings."""
    array = np.asarray(values)
    if array.dtype.kind in "OT" or (array.dtype.kind == "U" and not hasattr(values, "dtype")):
        items = np.asarray(values, object).ravel().tolist()
        items = [os.fspath(x) if isinstance(x, os.PathLike) else x for x in items]
        if len({isinstance(x, str) for x in items}) > 1:
            raise TypeError(f"{name} mix strings with other values: make them all of one type")
        array = np.array(items).reshape(array.shape)
    if array.dtype.kind not in "biufU":
        raise TypeError(f"{name} must be strings, or numbers of up to 64 bits, not {array.dtype}")
    return array


def _describe(column: np.ndarray) -> str:
    kind = "strings" if column.dtype.kind == "U" else "numbers"
    return kind if column.ndim == 1 else f"rows of {column.shape[1]} {kind}"
