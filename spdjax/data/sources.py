"""Sets before they are read: `Source` is one on disk, and `Found` is all those at some paths."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spdjax.storage import PathLike

# Whether each name of a split means training data. All others are held out together.
SPLITS = {"train": True, "training": True} | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation", "dev", "eval"), False
)
# How R, Python, databases and spreadsheets write a gap or an error.
NO_VALUE = re.compile(r"NA|<NA>|NaN|nan|NULL|null|None|\\N|#?(?i:n/a)|#[A-Z/0]+[!?]")
COLUMNS = ("labels", "names", "is_train", "groups")  # what may be known about each set
EITHER = "either"  # the axis of frames in a MATLAB file, until the shapes of the sets settle it
CUT = "it is cut short, as by an unfinished copy or download"


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


PICTURES = _suffixes(
    "jpg jpeg jpe jfif png apng bmp gif tif tiff webp avif pgm ppm pbm pnm jp2 tga"
)
PICTURES += _suffixes("heic heif hif jxl")  # JPEG XL is refused unless Pillow has a plug-in
VIDEOS = _suffixes("mp4 avi mkv mov m4v webm mpg mpeg wmv flv ogv 3gp ts mts m2ts vob mxf asf qt")
VIDEOS += _suffixes("3g2 f4v m2v m2t dv divx ogm rm rmvb")
MANIFESTS = _suffixes("csv tsv txt")


class Source(NamedTuple):
    """The files of one set, with what its folders or its line in a manifest say about it."""

    path: Path  # a folder of pictures, a video, or an array file
    files: Sequence[str]  # strings, since making a Path takes as long as reading a small picture
    label: str | None = None
    is_train: bool | None = None
    group: str | None = None


class Found(NamedTuple):
    """Sets that have been found but not yet read, with whatever is known about them."""

    items: Any  # an `Item` for each set, as a list or as one stack
    names: Any = None
    labels: Any = None
    is_train: Any = None
    groups: Any = None
    # For each set, "first" or "last" if its file's layout says where the frames run. Otherwise it
    # is `EITHER` in a MATLAB file, and None in any other.
    frames_axes: Any = None

    @property
    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS}

    def take(self, mask: np.ndarray) -> "Found":
        """The sets where `mask` is true."""
        columns = self._asdict().items()
        kept: Any = {name: [*compress(each, mask)] for name, each in columns if each is not None}
        return self._replace(**kept)

    @classmethod
    def joined(cls, parts: Sequence["Found"]) -> "Found":
        """The sets of all parts. A missing label is "", and a missing group is the set's name."""
        if len(parts) == 1:
            return parts[0]
        items, names, labels, sides, groups, axes = zip(*parts, strict=True)

        def filled(columns: Sequence[Any], fillers: Sequence[Any]) -> np.ndarray | None:
            if all(column is None for column in columns):
                return None
            pairs = zip(columns, fillers, strict=True)
            return np.concatenate([fill if c is None else as_labels(c) for c, fill in pairs])

        return cls(
            [item for part in items for item in part],
            None if None in names else [name for part in names for name in part],
            filled(labels, [[""] * len(part) for part in items]),
            None if any(side is None for side in sides) else np.concatenate(sides),
            filled(groups, names),
            [axis for part in axes for axis in part],
        )


Paths = PathLike | Sequence[PathLike]
Item = Source | np.ndarray  # a set that is still on disk, or one of several from an array file
Note = Callable[[str], None]  # takes a sentence for the user
Report = Callable[[Path, str], None]  # takes a file or a folder, and what is the matter with it


def refuse(path: Path, reason: str) -> None:
    raise ValueError(f"{path} {reason}")


def ignore(path: Path, reason: str) -> None:
    pass


def has_suffix(path: str | Path, suffixes: tuple[str, ...]) -> bool:
    return str(path).lower().endswith(suffixes)


def is_array_file(path: str | Path) -> bool:
    return has_suffix(path, (".npy", ".npz", ".mat"))


def is_matlab(path: str | Path) -> bool:
    return has_suffix(path, (".mat",))


def unsettled_axis(path: str | Path) -> str | None:
    """The entry of `Found.frames_axes` for a set whose layout does not give its axis of frames."""
    return EITHER if is_matlab(path) else None


def is_data(path: Path) -> bool:
    """Whether `load` takes paths of this kind."""
    return path.is_dir() or is_array_file(path) or has_suffix(path, MANIFESTS + VIDEOS + PICTURES)


def is_stored(item: Item) -> bool:
    """Whether a set is kept as numbers, and needs no decoding."""
    return isinstance(item, np.ndarray) or is_array_file(item.files[0])


def as_labels(values: Sequence[object] | np.ndarray) -> np.ndarray:
    """Labels as integers if all are whole numbers, and otherwise as text in one Unicode form."""
    column = np.asarray(values)
    if column.dtype.kind in "bi":
        return column
    if column.dtype.kind in "uf":
        for row in np.flatnonzero(~np.isfinite(column))[:1]:
            raise ValueError(f"label {row} of {len(column)} is missing: it is {column[row]}")
        return column.astype(np.int64) if (column == column.round()).all() else column
    texts = [unicodedata.normalize("NFC", text.strip()) for text in column.astype(str)]
    plain = all(text.isdecimal() and len(text) < 10 and str(int(text)) == text for text in texts)
    return np.array(texts).astype(np.int64 if plain else str)
