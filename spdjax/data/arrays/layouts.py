"""Find the sets among the variables of an array file. Only the documented names count."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from spdjax.data.arrays.columns import Columns, parse_name
from spdjax.data.arrays.variables import OPAQUE, Variable, read_variables
from spdjax.data.preprocessing import holds_pictures
from spdjax.data.sets import are_matrices
from spdjax.data.sources import SPLITS, Found, Report, is_matlab, unsettled_axis

_SETS = {"frames", "features", "matrices", "sets", "covariances", "covs", "data", "x"}


def read_set(path: str) -> np.ndarray:
    """The frames or the matrix in a file that holds one set."""
    variables = read_variables(path)
    array, *halves = (variables[name] for name in _chosen(variables, path))
    if isinstance(array, list) or halves or _is_divided(array, variables):
        raise ValueError(f"{path} holds several sets: name that file by itself, or in a list")
    return array[0] if array.ndim == 3 and len(array) == 1 and _is_stack(array) else array


def read_sets(path: Path, is_one_set: Callable[[np.ndarray], bool], passed_over: Report) -> Found:
    """The sets in a file that may hold many. `is_one_set` judges a bare array."""
    variables = read_variables(path)
    names = _chosen(variables, path)
    columns = Columns({k: v for k, v in variables.items() if k not in names}, path)
    if len(names) == 1:
        found = _part(variables[names[0]], names[0], columns, is_one_set)
        found = found._replace(is_train=columns.split(len(found.items)))
    else:
        parts = [_part(variables[name], name, columns, lambda _: False) for name in names]
        sides = [SPLITS[parse_name(name)[1]] for name in names]
        is_train = np.repeat(sides, [len(part.items) for part in parts])
        found = Found.joined([part._replace(names=None) for part in parts])
        found = found._replace(is_train=is_train)
    # Wang et al.'s ETH-80 has no labels: each half runs through 8 classes, 5 sets of 41 views each.
    is_eth = names == ["ETH_train", "ETH_test"] and [a.shape[-1] for a in found.items] == [41] * 80
    if is_eth and found.labels is None:
        found = found._replace(labels=np.arange(80) % 40 // 5, frames_axes=["last"] * 80)
    for name in columns.unused:
        passed_over(Path(f"{path}#{name}"), "is a variable whose name has no meaning here")
    return found


def _chosen(variables: dict[str, Variable], path: str | Path) -> list[str]:
    """The variable that holds the sets, or those that hold the parts of a split."""
    items = {k: v[0] if isinstance(v, list) else v for k, v in variables.items()}
    for name, item in items.items():
        if item is OPAQUE and parse_name(name)[0] in _SETS:
            raise ValueError(f"`{name}` in {path} is sparse or an object: save a full array")
    numeric = {k: a for k, a in items.items() if a.ndim >= 2 and a.dtype.kind in "biufc"}
    wide = [
        k for k, a in numeric.items() if isinstance(variables[k], list) or a.size > max(a.shape)
    ]
    kinds: dict[tuple[str, bool], list[str]] = {}  # X_train and X_test are of one kind
    for name in wide or numeric:
        stem, side = parse_name(name)
        kinds.setdefault((stem, True) if side else (name, False), []).append(name)
    if not kinds:
        raise ValueError(f"{path} holds no frames or matrices: expected an array of 2 axes or more")
    known = [names for names in kinds.values() if parse_name(names[0])[0] in _SETS]
    choices = [names for names in known if len(names) > 1] or known or list(kinds.values())
    sides = [parse_name(name)[1] for name in choices[0]]
    if len(choices) > 1 or len(set(sides)) < len(sides):
        listed = ", ".join([name for names in choices for name in names][:5])
        raise ValueError(
            f"{path} is ambiguous: it holds {listed}. Save the sets as the one variable `frames` "
            "or `matrices`, and their labels as `labels`"
        )
    return sorted(choices[0], key=lambda name: not SPLITS.get(parse_name(name)[1]))


def _is_stack(array: np.ndarray) -> bool:
    """Whether an array is symmetric matrices along its first axis."""
    return array.ndim == 3 and array.dtype != np.uint8 and are_matrices(array, if_blank=False)


def _is_divided(array: np.ndarray, variables: dict[str, Variable]) -> bool:
    """Whether an array is plainly several sets, by its values or by the variables beside it."""
    shapes = {parse_name(k)[0]: v.shape for k, v in variables.items() if not isinstance(v, list)}
    stacked = array.ndim > 2 and len(array) > 1 and not holds_pictures(array)
    labelled = any(len(array) in shapes.get(name, ()) for name in ("labels", "y"))
    counted = any(math.prod(shapes.get(name, ())) > 1 for name in ("offsets", "lengths"))
    return counted or (
        stacked and (labelled or shapes.get("mask") == array.shape[:2] or _is_stack(array))
    )


def _part(value: Variable, name: str, columns: Columns, is_one_set: Callable[..., bool]) -> Found:
    """The sets in one variable, with the columns that belong to them."""
    path, side = columns.path, parse_name(name)[1]
    labels = columns.labels(side)
    offsets = lengths = mask = None
    if isinstance(value, list) or not _is_stack(value):  # a matrix has no frames to count
        offsets, lengths = (columns.counts(stem, side) for stem in ("offsets", "lengths"))
        if offsets is None and lengths is not None and lengths.sum() == len(value):
            offsets = np.cumsum([0, *lengths])
        mask = columns.mask(side, value) if offsets is None and lengths is None else None
    axis: str | None = "first"
    if offsets is not None:
        if [*offsets[:1], *offsets[-1:]] != [0, len(value)]:
            raise ValueError(f"the offsets in {path} must run from 0 to the number of frames")
        arrays: Any = np.split(np.asarray(value), offsets[1:-1])
    elif lengths is not None:
        if len(lengths) != len(value) or any(map(np.greater, lengths, map(len, value))):
            raise ValueError(f"the lengths in {path} do not fit the frames in `{name}`")
        arrays = [frames[:length] for frames, length in zip(value, lengths, strict=True)]
    elif mask is not None:
        arrays = [frames[kept] for frames, kept in zip(value, mask, strict=True)]
    else:
        bare = isinstance(value, np.ndarray) and labels is None and not columns.has_split
        arrays = _unstacked(value, labels, bare and is_one_set(value), path)
        axis = unsettled_axis(path)
    if labels is not None and len(labels) != len(arrays):
        raise ValueError(
            f"{path} holds {len(arrays)} sets in `{name}`, but {len(labels)} labels: give one "
            "label a set, and `offsets` or `lengths` if the frames of all sets are in one array"
        )
    return Found(arrays, columns.names(side, len(arrays)), labels, frames_axes=[axis] * len(arrays))


def _unstacked(value: Variable, labels: np.ndarray | None, is_one_set: bool, path: Path) -> Any:
    """The sets along the first or the last axis of an array, or else the array as one set."""
    if isinstance(value, list):
        return value
    stacks = [value, np.moveaxis(value, -1, 0)]
    if matrices := [*filter(_is_stack, stacks[:: -1 if is_matlab(path) else 1])]:
        return matrices[0]
    is_clip = holds_pictures(value) and (labels is None or len(labels) == 1)
    if is_one_set or is_clip or value.ndim == 2:
        return [value]
    if not is_matlab(path):
        return value
    fitting = [stack for stack in stacks if labels is None or len(stack) == len(labels)]
    if len(fitting) > 1:
        raise ValueError(
            f"{path} is ambiguous: the sets in its array of shape {value.shape} could lie along "
            "the first axis or the last. Save them as a cell array"
        )
    return (fitting or stacks)[0]
