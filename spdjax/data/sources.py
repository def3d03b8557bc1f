"""Where a set is on disk: what folders, manifests and index files are all read into."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

# Whether each name of a split means training data. All others are held out together.
SPLITS = {"train": True, "training": True} | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation", "dev", "eval"), False
)


class Source(NamedTuple):
    path: Path  # a folder of pictures, a video, or an array file
    files: Sequence[str]  # not paths, which cost as much as a small picture does to decode
    label: str | None = None
    is_train: bool | None = None


def has_suffix(path: str | Path, suffixes: tuple[str, ...]) -> bool:
    return str(path).lower().endswith(suffixes)


def as_labels(values: Sequence[object] | np.ndarray) -> np.ndarray:
    """Labels as integers if all are plainly so, and else as text in one Unicode form."""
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
