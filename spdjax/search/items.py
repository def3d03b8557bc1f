"""The items of an index: their codes, ids and labels."""

import os
from collections.abc import Callable, Iterable, Set
from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]


class Items:
    """Columns of equal length. A change makes a new object, so searches under way are safe.

    Columns that are mapped from a file come with a `check` for damage, which runs on first use.
    """

    def __init__(
        self,
        columns: Columns,
        buffers: Columns | None = None,
        check: Callable[[Iterable[np.ndarray]], None] | None = None,
    ) -> None:
        self._columns, self._check = columns, check
        self._buffers = buffers or columns  # the columns, and room to grow
        self.width = columns["codes"].shape[1]

    def __len__(self) -> int:
        return len(self._columns["ids"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Items, (self.columns,)

    @property
    def columns(self) -> Columns:
        if check := self._check:
            check(self._columns.values())
            self._check = None
        return self._columns

    def view(self, name: str) -> np.ndarray:
        view = self.columns[name].view()
        view.flags.writeable = False
        return view

    def extended(self, new: Columns) -> "Items":
        """These items followed by the `new` ones. Spare room makes small additions cheap."""
        count, start = len(new["codes"]), len(self)
        for name, column in new.items():
            if len(column) != count:
                raise ValueError(f"there are {len(column)} {name} for {count} items: give one each")
        if new["ids"].dtype.kind == "i" and np.count_nonzero(new["ids"] == -1):
            raise ValueError("id -1 marks the end of a short result: give the item another")
        if not start:
            return Items({name: np.array(column) for name, column in new.items()})
        if not count:
            return self
        if self.columns.keys() != new.keys():
            advice = "no labels: give no" if "labels" in new else "labels: give"
            raise ValueError(f"the items in this index have {advice} labels for the new ones")
        buffers, end = {}, start + count
        for name, column in new.items():
            buffer, dtype = self._buffers[name], self._common_type(name, column)
            if len(buffer) < end or buffer.dtype != dtype:
                buffer = np.empty((max(end, start * 3 // 2), *column.shape[1:]), dtype)
                buffer[:start] = self.columns[name]
            buffer[start:end] = column
            buffers[name] = buffer
        self._buffers = self.columns  # the spare room now belongs to the new object
        return Items({name: buffer[:end] for name, buffer in buffers.items()}, buffers)

    def without(self, ids: Any) -> "Items":
        kept = ~self._among(ids)
        if kept.all():
            return self
        return Items({name: np.asarray(x).compress(kept, 0) for name, x in self.columns.items()})

    def mask(self, allowed: Any) -> np.ndarray | None:
        """Which rows are `allowed`, given as ids or already as a mask. None allows all."""
        if allowed is None:
            return None
        mask = np.asarray(allowed)
        if mask.dtype != bool:
            if len(self) > 2 and mask.shape == (len(self),) and np.isin(mask, (0, 1)).all():
                raise ValueError("`allowed` has a 0 or 1 for each item: give a mask as bools")
            return self._among(allowed)
        if mask.shape != (len(self),):
            raise ValueError(f"a mask needs a bool for each of {len(self)} items, not {mask.shape}")
        return mask

    def _among(self, ids: Any) -> np.ndarray:
        ids = list(ids) if isinstance(ids, Set) else ids
        if getattr(ids, "dtype", None) == np.dtype(object):  # a search pads string ids with -1
            ids = ids[ids != -1]
        ids = as_ids(ids)
        if not (len(ids) and len(self)):
            return np.zeros(len(self), bool)
        self._common_type("ids", ids)
        if ids.dtype.kind == "i":
            return np.isin(self.columns["ids"], ids)
        ids = np.sort(ids)  # `isin` would sort all the index's strings, which takes far longer
        return ids.take(ids.searchsorted(self.columns["ids"]), mode="clip") == self.columns["ids"]

    def _common_type(self, name: str, new: np.ndarray) -> np.dtype:
        old = self.columns[name]
        if _describe(old) != _describe(new):
            raise ValueError(
                f"the index's {name} are {_describe(old)}, but these are {_describe(new)}: give "
                f"{name} like those it has"
            )
        return np.result_type(old, new)


def as_ids(ids: Any) -> np.ndarray:
    """Ids as a vector of int64 or of strings."""
    array = as_column(ids, "ids").reshape(-1)
    if array.dtype.kind == "U":
        return array
    if array.size and array.dtype.kind != "i" and (array.dtype.kind != "u" or array.max() >= 2**63):
        raise TypeError(f"ids must be strings or integers that fit int64, not {array.max()!r}")
    return array.astype(np.int64, copy=False)


def as_column(values: Any, name: str) -> np.ndarray:
    """An array of numbers or of strings. Paths count as strings, and a mix is refused."""
    array = np.asarray(values)
    if array.dtype.kind in "OT" or (array.dtype.kind == "U" and not hasattr(values, "dtype")):
        items = np.asarray(values, object).ravel().tolist()
        items = [os.fspath(x) if isinstance(x, os.PathLike) else x for x in items]
        if len({isinstance(x, str) for x in items}) > 1:
            raise TypeError(f"{name} mix strings with other values: make them all of one type")
        array = np.array(items).reshape(array.shape)
    if array.dtype.kind not in "biufU":
        raise TypeError(f"{name} must be strings, or numbers of up to 64 bits, not {array.dtype}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError(f"{name} hold NaN, at {np.argwhere(np.isnan(array))[0].tolist()}")
    return np.atleast_1d(array)


def _describe(column: np.ndarray) -> str:
    kind = "strings" if column.dtype.kind == "U" else "numbers"
    row = " × ".join(map(str, column.shape[1:]))
    return f"rows of {row} {kind}" if row else kind
