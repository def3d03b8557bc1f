"""Which variables of an array file are sets, labels and a split.

Variables are told apart by their shapes, and by the words in their names.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spdjax.data.preprocessing import holds_pictures
from spdjax.data.sets import is_symmetric
from spdjax.data.sources import SPLITS, is_matlab
from spdjax.data.variables import Variable, read_variables

_SETS = {"frames", "features", "matrices", "sets", "covariances", "covs", "data", "x"}
_LABELS = {"labels", "label", "y", "targets", "target", "classes", "class"}


class Archive(NamedTuple):
    arrays: Any  # a list or a stack, with one array a set
    labels: np.ndarray | None = None
    is_train: np.ndarray | None = None
    names: Any = None
    frames_axis: str | None = None  # where the layout settles it
    groups: Any = None


def read_set(path: str) -> np.ndarray:
    """The frames or the matrix in a file that holds one set."""
    variables = read_variables(path)
    array = variables[_choose(_candidates(variables), path)]
    if isinstance(array, list) or "offsets" in variables:
        raise ValueError(f"{path} holds several sets: load that file by itself")
    wrapped = array.ndim == 3 and len(array) == 1 and array.dtype != np.uint8
    return array[0] if wrapped and is_symmetric(array[0]) else array


def read_archive(path: Path) -> Archive:
    """The sets in a file that may hold many."""
    variables = read_variables(path)
    candidates = _candidates(variables)
    sides = [[name for name in candidates if _side(name) is side] for side in (True, False)]
    if not all(sides):
        return _part(variables, _choose(candidates, path), None, path)
    names = [_choose(side, path) for side in sides]
    train, test = (_part(variables, name, _side(name), path) for name in names)
    arrays = [*train.arrays, *test.arrays]
    is_train = np.arange(len(arrays)) < len(train.arrays)
    if train.labels is not None and test.labels is not None:
        labels = np.concatenate([train.labels, test.labels])
        return Archive(arrays, labels, is_train, frames_axis=train.frames_axis)
    # Wang et al.'s ETH-80 has no labels: each half runs through 8 classes, 5 sets of 41 views each.
    if "eth" in _words(names[0]) and [a.shape[-1] for a in arrays] == [41] * 80:
        return Archive(arrays, np.arange(80) % 40 // 5, is_train, frames_axis="last")
    return Archive(arrays, is_train=is_train, frames_axis=train.frames_axis)


def _part(variables: dict[str, Variable], name: str, side: bool | None, path: Path) -> Archive:
    """The sets in one variable, with the columns that belong to them."""
    columns = {
        key: np.ravel(value)
        for key, value in variables.items()
        if key != name and isinstance(value, np.ndarray) and value.size in (1, *value.shape)
    }

    def column(words: set[str]) -> np.ndarray | None:
        found = [key for key in columns if _words(key) & words and _side(key) is side]
        found = [key for key in found if not _words(key) & {"names"} - words]
        found = [key for key in found if _words(key) & words & {"labels", "label", "y"}] or found
        return columns[_choose(found, path)] if found else None

    labels, offsets = column(_LABELS), column({"offsets"})
    value, lengths = variables[name], columns.get("lengths")
    if offsets is None and lengths is not None and lengths.sum() == len(value):
        offsets = np.cumsum([0, *lengths])
    if offsets is None:
        arrays = _unpadded(_unstack(value, labels, is_matlab(path)), lengths, variables.get("mask"))
    elif offsets.dtype.kind not in "iuf" or [offsets[0], offsets[-1]] != [0, len(value)]:
        raise ValueError(f"the offsets in {path} must run from 0 to the number of frames")
    else:
        arrays = np.split(np.asarray(value), offsets[1:-1].astype(int))
    if labels is not None and len(labels) != len(arrays):
        raise ValueError(
            f"{path} holds {len(arrays)} sets in `{name}`, but {len(labels)} labels: give one "
            "label a set, and `offsets` or `lengths` if the frames of all sets are in one array"
        )
    names = columns.get("names")
    distinct = names is not None and len(set(names)) == len(names) == len(arrays)
    is_train = _split(columns, len(arrays), path) if side is None else None
    axis = None if offsets is None else "first"
    return Archive(arrays, labels, is_train, names if distinct else None, axis)


def _unstack(value: Variable, labels: np.ndarray | None, matlab: bool) -> Any:
    if isinstance(value, list):
        return value
    stacks = [value, np.moveaxis(value, -1, 0)][:: -1 if matlab else 1]
    if value.ndim == 3 and value.dtype != np.uint8:
        for stack in stacks:
            if any(map(is_symmetric, stack[:3])):
                return stack
    if value.ndim == 2 or (holds_pictures(value) and (labels is None or len(labels) == 1)):
        return [value]
    return next((s for s in stacks if labels is not None and len(s) == len(labels)), stacks[0])


def _unpadded(stack: Any, lengths: np.ndarray | None, mask: Variable | None) -> Any:
    """Sets (n, frames, ...) without the frames that their `lengths` or their `mask` leave out."""
    if not isinstance(stack, np.ndarray) or not len(stack) or is_symmetric(stack[0]):
        return stack
    if lengths is not None:
        mask = np.arange(stack.shape[1]) < lengths[:, None]
    if not isinstance(mask, np.ndarray) or mask.shape != stack.shape[:2]:
        return stack
    return [frames[kept] for frames, kept in zip(stack, mask.astype(bool), strict=True)]


def _split(columns: dict[str, np.ndarray], count: int, path: Path) -> np.ndarray | None:
    """The split, from a column of words, a mask, or a list of rows."""
    for name, values in columns.items():
        side, words = _side(name), _words(name)
        if words == {"split"}:
            sides = [SPLITS.get(word.strip().lower()) for word in values.astype(str)]
            if None in sides or len(sides) != count:
                raise ValueError(f"`{name}` in {path} must hold 'train' or 'test' for each set")
            return np.array(sides)
        if side is None or words & _LABELS or values.dtype.kind not in "biuf":
            continue
        if len(values) == count and np.isin(values, (0, 1)).all():
            return values.astype(bool) == side
        if words & {"idx", "index", "indices", "ind", "rows"}:
            rows = values - is_matlab(path)  # MATLAB counts from 1
            if not np.isin(rows, np.arange(count)).all():
                raise ValueError(f"`{name}` in {path} points outside the {count} sets")
            return np.isin(np.arange(count), rows) == side
    return None


def _candidates(variables: dict[str, Variable]) -> list[str]:
    """The variables that could hold sets: those with two real axes, else those with any two."""
    items = {k: v[0] if isinstance(v, list) else v for k, v in variables.items()}
    numeric = {k: a for k, a in items.items() if a.ndim >= 2 and a.dtype.kind in "biufc"}
    wide = [
        k for k, a in numeric.items() if isinstance(variables[k], list) or a.size > max(a.shape)
    ]
    return wide or list(numeric)


def _choose(names: list[str], path: str | Path) -> str:
    if not names:
        raise ValueError(f"{path} holds no frames or matrices: expected an array of 2 axes or more")
    if len(names) == 1:
        return names[0]
    likely = [name for name in names if _words(name) & _SETS] or names
    if len(likely) > 1:
        raise ValueError(
            f"{path} is ambiguous: it holds {', '.join(likely[:5])}. Save the sets as the one "
            "variable `frames` or `matrices`, and their labels as `labels`"
        )
    return likely[0]


def _words(name: str) -> set[str]:
    return {
        word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.split(".")[-1])
    }


def _side(name: str) -> bool | None:
    """True if a name speaks of training, False if of testing."""
    words = set().union(*map(_words, name.split(".")))
    return next((SPLITS[word] for word in sorted(words) if word in SPLITS), None)
