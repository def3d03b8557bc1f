"""Collections of sets, held in NumPy arrays as frames or as ready matrices."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Int, Num, Shaped, UInt64
from numpy.typing import ArrayLike

from spdjax.data.sources import COLUMNS
from spdjax.data.spilling import joined, pieces

TOLERANCE = 1e-4  # relative to a matrix's size, and well above the rounding errors of float32


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Collection:
    labels: Shaped[np.ndarray, " n"] | None = None
    names: Shaped[np.ndarray, " n"] | None = None
    is_train: Bool[np.ndarray, " n"] | None = None
    groups: Shaped[np.ndarray, " n"] | None = None  # equal for sets from one source
    preprocessing: Any = None  # how the frames were made from files, which a model keeps

    def __post_init__(self) -> None:
        for field in COLUMNS:
            if (given := getattr(self, field)) is not None:
                column = np.asarray(given, bool if field == "is_train" else None)
                if column.shape != (len(self),):
                    raise ValueError(
                        f"there are {len(self)} sets, but `{field}` has shape {column.shape}"
                    )
                object.__setattr__(self, field, column)

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, row: int) -> np.ndarray:
        raise NotImplementedError

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def _contents(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """These rows of the arrays that a subclass adds."""
        return {f.name: getattr(self, f.name)[rows] for f in fields(self) if not f.kw_only}

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those of `labels`, `names`, `is_train` and `groups` that are known."""
        return {name: getattr(self, name) for name in COLUMNS if getattr(self, name) is not None}

    def take(self, indices: ArrayLike | slice) -> Self:
        """The sets at `indices`, which may also be a mask or a slice."""
        rows = np.atleast_1d(np.arange(len(self))[indices])  # type: ignore[index]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, **self._contents(rows), **columns)

    def split(self) -> tuple[Self, Self]:
        """The training sets and the test sets."""
        if self.is_train is None:
            raise ValueError("these sets have no train/test split: choose one with `take`")
        return self.take(self.is_train), self.take(~self.is_train)

    def describe(self, row: int) -> str:
        """The name of a set in a message."""
        return f"set {row}" if self.names is None else f"set {row} ({self.names[row]})"


@dataclass(frozen=True, eq=False, repr=False)
class ImageSets(_Collection):
    """Sets of any lengths: set i is `frames[offsets[i]:offsets[i + 1]]`.

    Frames of uint8 are pixels, and are pooled as value / 255. Others are taken as they are.
    """

    frames: Num[np.ndarray, "total ..."]
    offsets: Int[np.ndarray, " n+1"]

    def __post_init__(self) -> None:
        object.__setattr__(self, "frames", _real(self.frames, "frames"))
        object.__setattr__(self, "offsets", np.asarray(self.offsets, np.int64))
        if self.frames.ndim < 2 or not self.features:
            raise ValueError(f"expected frames (total, features...), got {self.frames.shape}")
        ends = [*self.offsets[:1], *self.offsets[-1:]]
        if self.offsets.ndim != 1 or ends != [0, len(self.frames)]:
            raise ValueError(f"offsets must run from 0 to the {len(self.frames)} frames")
        super().__post_init__()
        for row in np.flatnonzero(self.lengths < 1)[:1]:
            raise ValueError(f"{self.describe(row)} has no frames")

    @classmethod
    def from_arrays(
        cls, arrays: Sequence[ArrayLike] | np.ndarray, labels: Any = None, **columns: Any
    ) -> Self:
        """One set for each array (frames, ...). `columns` are `names`, `is_train` or `groups`."""
        sets = [_real(array, f"set {row}") for row, array in enumerate(arrays)]
        if not sets:
            raise ValueError("there are no sets")
        sets = [*alike(sets, [f"set {row}" for row in range(len(sets))])]
        offsets = np.cumsum([0, *map(len, sets)])
        return cls(np.concatenate(sets), offsets, labels=labels, **columns)

    @property
    def features(self) -> int:
        """The number of values in a frame."""
        return math.prod(self.frames.shape[1:])

    @property
    def lengths(self) -> Int[np.ndarray, " n"]:
        """The number of frames in each set."""
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Num[np.ndarray, "frames ..."]:
        if not isinstance(row, int | np.integer):
            raise TypeError("an index gives one set's frames: for several sets, use `take`")
        row = range(len(self))[row]
        return self.frames[self.offsets[row] : self.offsets[row + 1]]

    def __repr__(self) -> str:
        return f"ImageSets({len(self)} sets, {len(self.frames)} frames of {self.frames.shape[1:]})"

    def _contents(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        frames = joined([self.frames[:0], *(self[row] for row in rows)])
        return {"frames": frames, "offsets": np.cumsum([0, *self.lengths[rows]])}


@dataclass(frozen=True, eq=False, repr=False)
class Matrices(_Collection):
    """Sets that are already symmetric positive semi-definite matrices."""

    matrices: Num[np.ndarray, "n d d"]

    def __post_init__(self) -> None:
        object.__setattr__(self, "matrices", _real(self.matrices, "matrices"))
        shape = self.matrices.shape
        if len(shape) != 3 or shape[1] != shape[2] or not shape[1]:
            raise ValueError(
                f"expected square matrices (n, d, d), got shape {shape}; "
                "for sets of frames, use spdjax.data.ImageSets.from_arrays"
            )
        super().__post_init__()

    @property
    def features(self) -> int:
        """The width of a matrix."""
        return self.matrices.shape[-1]

    def __len__(self) -> int:
        return len(self.matrices)

    def __getitem__(self, row: int) -> Num[np.ndarray, "d d"]:
        return self.matrices[row]

    def __repr__(self) -> str:
        return f"Matrices({len(self)} of {self.features}×{self.features})"


Sets = ImageSets | Matrices
SetsLike = Sets | ArrayLike | Sequence[ArrayLike]


def as_sets(x: SetsLike) -> Sets:
    """An array (n, d, d) or a list of symmetric arrays as `Matrices`, and other lists as frames."""
    if isinstance(x, ImageSets | Matrices):
        return x
    if isinstance(x, _Collection):  # `PatchSets`, which hold two matrices a set
        return x.matrices()  # type: ignore[union-attr]
    if isinstance(x, str | os.PathLike):
        raise TypeError(f"expected sets, not the path {x!s}: read it with spdjax.data.load")
    if isinstance(x, list | tuple):
        arrays = [np.asarray(item) for item in x]
        square = all(a.ndim == 2 and a.shape == arrays[0].shape[::-1] for a in arrays)
        if not (arrays and square and are_matrices(arrays)):
            return ImageSets.from_arrays(arrays)
    return Matrices(np.asarray(x))


def digests(sets: Any) -> UInt64[np.ndarray, " n"]:
    """A hash of each set's contents, by which a saved model knows the set under any name."""
    if not isinstance(sets, ImageSets | Matrices):  # tokens vary between devices, but files do not
        return sets.digests
    return np.array([digest(values, type(sets)) for values in sets], "<u8")


def digest(values: np.ndarray, kind: type = ImageSets) -> int:
    """A 64-bit hash of one set's kind, type, shape and values."""
    state = hashlib.sha256(f"{kind.__name__} {values.dtype.str} {values.shape}".encode())
    for piece in pieces(values):
        state.update(np.ascontiguousarray(piece).data)
    return int.from_bytes(state.digest()[:8], "little")


def alike(sets: Iterable[np.ndarray], names: Sequence[str]) -> Iterator[np.ndarray]:
    """Yield the frames of each set, and refuse any that cannot be joined to those of the first."""
    for row, (frames, name) in enumerate(zip(sets, names, strict=True)):
        if row == 0:
            shape, dtype = frames.shape[1:], frames.dtype
        if frames.ndim < 2:
            raise ValueError(f"{name} has shape {frames.shape}, not (frames, features...)")
        if frames.shape[1:] != shape:
            raise ValueError(
                f"{name} has frames of shape {frames.shape[1:]}, but {names[0]} has {shape}"
            )
        if (frames.dtype == np.uint8) != (dtype == np.uint8):
            raise ValueError(
                f"{name} is {frames.dtype} but {names[0]} is {dtype}: uint8 pixels are divided by "
                "255 and other values are not, so convert all to one type"
            )
        yield frames


def are_matrices(arrays: Iterable[np.ndarray], if_blank: bool = True) -> bool:
    """Whether some arrays are meant as matrices, as they are if one of the first nine is symmetric.

    The frames of a blank clip are symmetric too, so an array of one value does not count. If all
    the arrays are like that, the answer is `if_blank`.
    """
    asymmetric = 0
    for array in arrays:
        if array.ndim != 2 or not array.shape[0] == array.shape[1] > 0 or asymmetric == 9:
            return False
        if not is_symmetric(array):
            asymmetric += 1
        elif np.isfinite(array).any() and (array != array.flat[0]).any():
            return True
    return if_blank and not asymmetric


def is_symmetric(array: np.ndarray) -> bool:
    """Whether a square matrix is symmetric, apart from rounding errors."""
    values = np.nan_to_num(array.real.astype(np.float64), posinf=0, neginf=0)
    return bool(np.abs(values - values.T).max() <= TOLERANCE * np.abs(values).max())


def _real(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array
