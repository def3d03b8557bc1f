"""The variables that describe the sets in an array file: labels, names, lengths and a split."""

import functools
import re
from itertools import product
from pathlib import Path

import numpy as np

from spdjax.data.arrays.variables import OPAQUE, Variable
from spdjax.data.sources import NO_VALUE, SPLITS, is_matlab

# "valid" is left out, because it is as often a flag of quality.
_SPLIT_VARIABLES = {*product(("idx", "index", "indices", "ind", "rows"), SPLITS.keys() - {"valid"})}
_SPLIT_VARIABLES |= {("is", "train"), ("is", "training"), ("is", "test"), ("split", "")}


@functools.lru_cache(1024)  # a folder of files repeats a few names
def parse_name(name: str) -> tuple[str, str]:
    """A variable's stem and its side of a split. `y_train` and `train.Y` give ("y", "train")."""
    *outer, words = (
        [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]", part)]
        for part in name.split(".")
    )
    sides = [word for part in (words, *outer) for word in part if word in SPLITS]
    return "_".join(word for word in words if word not in SPLITS), next(iter(sides), "")


class Columns:
    """Checks and hands out variables by name. Those that nobody asks for remain in `unused`."""

    def __init__(self, variables: dict[str, Variable], path: Path) -> None:
        self.unused, self.path = dict(variables), path

    def labels(self, side: str) -> np.ndarray | None:
        names = self._named({"labels", "label", "y"}, side)
        if len(names) > 1:
            raise ValueError(f"{self.path} is ambiguous: its labels could be {' or '.join(names)}")
        labels = self._take(names[0]) if names else None
        if labels is not None and labels.dtype.kind == "U":
            for row, label in enumerate(labels.tolist()):
                if NO_VALUE.fullmatch(label.strip()):
                    raise self._refusal(names[0], f"lacks label {row}: it is {label}")
        return labels

    def counts(self, stem: str, side: str) -> np.ndarray | None:
        for name in self._named({stem}, side):
            values = self._take(name)
            if values.dtype.kind not in "iuf" or not np.all((values >= 0) & (values % 1 == 0)):
                raise self._refusal(name, "must hold whole numbers from 0 up")
            return values.astype(np.int64)
        return None

    def mask(self, side: str, sets: Variable) -> np.ndarray | None:
        """Which frames of some padded sets are real. A mask of another shape is something else."""
        for name in self._named({"mask"}, side):
            mask = self.unused[name]
            padded = isinstance(sets, np.ndarray) and sets.ndim > 2 and sets.shape[:2]
            if isinstance(mask, np.ndarray) and mask.shape == padded:
                return self._flags(name, np.asarray(self.unused.pop(name)))
        return None

    def names(self, side: str, count: int) -> np.ndarray | None:
        for name in self._named({"names"}, side):
            values = self.unused[name]
            if isinstance(values, np.ndarray) and values.size == len(np.unique(values)) == count:
                return self._take(name)
        return None

    @property
    def has_split(self) -> bool:
        return any(parse_name(name) in _SPLIT_VARIABLES for name in self.unused)

    def split(self, count: int) -> np.ndarray | None:
        """Whether each set is for training. All the variables that give a split must agree."""
        stated: dict[str, np.ndarray] = {}
        held_out: dict[str, np.ndarray] = {}
        for name in list(self.unused):
            stem, side = parse_name(name)
            if (stem, side) == ("split", ""):
                words = self._take(name).astype(str)
                sides = [SPLITS.get(word.strip().lower()) for word in words]
                if None in sides or len(sides) != count:
                    raise self._refusal(name, "must hold 'train' or 'test' for each set")
                stated[name] = np.array(sides)
            elif (stem, side) in _SPLIT_VARIABLES:
                (stated if SPLITS[side] else held_out)[name] = self._rows(name, stem, count)
        if not stated:
            return ~np.any([*held_out.values()], 0) if held_out else None
        first, is_train = next(iter(stated.items()))
        clashes = {k: v != is_train for k, v in stated.items()}
        for name, clash in (clashes | {k: v & is_train for k, v in held_out.items()}).items():
            if clash.any():
                raise self._refusal(name, f"disagrees with `{first}` about set {clash.argmax()}")
        return is_train

    def _rows(self, name: str, stem: str, count: int) -> np.ndarray:
        """The sets that a variable marks, by a flag for each or by their numbers."""
        values = self._take(name)
        flags = len(values) == count > 2 and np.isin(values, (0, 1)).all()
        if stem == "is" or values.dtype == bool or flags:
            if len(values) != count:
                raise self._refusal(name, f"has {len(values)} values for {count} sets")
            return self._flags(name, values)
        numbers = np.arange(count) + is_matlab(self.path)  # MATLAB counts from 1
        if not np.isin(values, numbers).all():
            raise self._refusal(name, f"points outside the {count} sets")
        return np.isin(numbers, values)

    def _flags(self, name: str, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
            raise self._refusal(name, "must hold only true and false, or 1 and 0")
        return values.astype(bool)

    def _named(self, stems: set[str], side: str) -> list[str]:
        return [name for name in self.unused if parse_name(name) in {(s, side) for s in stems}]

    def _take(self, name: str) -> np.ndarray:
        value = self.unused.pop(name)
        if value is OPAQUE:
            raise self._refusal(
                name, "is a MATLAB object, such as `string`: convert it with cellstr"
            )
        if isinstance(value, list) or value.size not in (1, *value.shape):
            raise self._refusal(name, "must be one row or column of values")
        return np.ravel(value)

    def _refusal(self, name: str, cause: str) -> ValueError:
        return ValueError(f"`{name}` in {self.path} {cause}")
