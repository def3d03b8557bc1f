"""`Source` says where a set is on disk. The kinds of file and other shared names are here too."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spdjax.storage import PathLike

# Whether each name of a split means training data. All others are held out together.
SPLITS = {"train": True, "training": True} | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation", "dev", "eval"), False
)
# How R, Python, databases and spreadsheets write a gap or an error.
NO_VALUE = re.compile(r"NA|<NA>|NaN|nan|NULL|null|None|\\N|#?(?i:n/a)|#[A-Z/0]+[!?]")
CUT = "it is cut short, as by an unfinished copy or download"


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


PICTURES = _suffixes(
    "jpg jpeg jpe jfif png apng bmp gif tif tiff webp avif pgm ppm pbm pnm jp2 tga"
)
PICTURES += _suffixes("heic heif hif jxl")  # JPEG XL is refused unless Pillow has a plug-in
VIDEOS = _suffixes("mp4 avi mkv mov m4v webm mpg mpeg wmv flv ogv 3gp ts mts m2ts vob mxf asf qt")
VIDEOS += _suffixes("3g2 f4v m2v m2t dv divx ogm rm rmvb")


class Source(NamedTuple):
    """The files of one set, with what its folders or its line in a manifest say about it."""

    path: Path  # a folder of pictures, a video, or an array file
    files: Sequence[str]  # strings, since making a Path takes as long as reading a small picture
    label: str | None = None
    is_train: bool | None = None
    group: str | None = None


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
