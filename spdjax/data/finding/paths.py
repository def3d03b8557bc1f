"""The sets at some paths, whether those are folders, manifests or single files."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spdjax.data.arrays import Entries, read_sets
from spdjax.data.finding.folders import find_sets
from spdjax.data.finding.layouts import label_sets
from spdjax.data.finding.manifests import MANIFESTS, read_index, read_manifest
from spdjax.data.sets import are_matrices
from spdjax.data.sources import (
    PICTURES,
    VIDEOS,
    Note,
    Report,
    Source,
    as_labels,
    has_suffix,
    ignore,
    is_array_file,
    is_matlab,
    is_stored,
    refuse,
)
from spdjax.storage import PathLike


class Found(NamedTuple):
    """Sets that have been found but not yet read."""

    items: Any  # a `Source` or an array for each set, as a list or as one stack
    columns: dict[str, Any]  # `names`, `labels`, `is_train` and `groups`
    frames_axis: str | None  # None unless the layout settles it
    from_matlab: bool

    @property
    def names(self) -> list[str]:
        return self.columns["names"]

    def take(self, mask: np.ndarray) -> "Found":
        """The sets where `mask` is true."""
        kept = {key: c if c is None else [*compress(c, mask)] for key, c in self.columns.items()}
        return self._replace(items=[*compress(self.items, mask)], columns=kept)


def find(
    path: PathLike | Sequence[PathLike] | Sequence[Source],
    labelled: bool = True,
    axes: int | None = None,
    note: Note | None = None,
) -> Found:
    """The sets at some paths, or some of the sets that `list_sets` gave.

    Nothing is read, except an array file that may hold several sets. `axes` is the number of axes
    in a frame, if a model has settled that.
    """
    paths: Any = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise ValueError("there are no paths to load")
    with summarised(note) as passed_over:
        if isinstance(paths[0], Source):
            listed = [paths]
        else:
            listed = [list_sets(Path(each), labelled, passed_over=passed_over) for each in paths]
        joined = _joined([_contents(each, axes, len(listed) > 1, passed_over) for each in listed])
    columns = {"names": joined.names, "groups": joined.groups}
    if labelled:
        labels = None if joined.labels is None else as_labels(joined.labels)
        columns |= {"labels": labels, "is_train": joined.is_train}
    from_matlab = any(is_matlab(source.files[0]) for source in chain(*listed))
    return Found(joined.arrays, columns, joined.frames_axis, from_matlab)


@contextmanager
def summarised(note: Note | None) -> Iterator[Report]:
    """Collect what is passed over, and at the end give `note` one sentence for each reason."""
    left_out: dict[str, list[Path]] = defaultdict(list)
    yield (lambda path, reason: left_out[reason].append(path)) if note else ignore
    if note:
        for reason, (first, *others) in left_out.items():
            more = f", and {len(others):,} more like it" if others else ""
            note(f"Passed over {first}, which {reason}{more}.")


def list_sets(
    path: Path,
    labelled: bool = True,
    bad: Report = refuse,
    passed_over: Report = ignore,
    loose: bool = False,
) -> list[Source]:
    """The sets in a folder, a manifest or a file, unread. `find_sets` explains the options."""
    path = path.expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if has_suffix(path, MANIFESTS) and not path.is_dir():
        return read_manifest(path, bad, passed_over)
    if listed := read_index(path):
        return listed
    if path.is_dir():
        sources = find_sets(path, bad, passed_over, loose)
        return label_sets(sources, path) if labelled else sources
    if not is_data(path):
        raise ValueError(
            f"cannot read {path}: expected a folder, a video, a picture, or a .csv, .npy, .npz or "
            ".mat file"
        )
    return [Source(path, [str(path)])]


def is_data(path: Path) -> bool:
    """Whether `load` takes paths of this kind."""
    return path.is_dir() or is_array_file(path) or has_suffix(path, MANIFESTS + VIDEOS + PICTURES)


def _contents(
    sources: list[Source], axes: int | None, among_others: bool, passed_over: Report
) -> Entries:
    """The sets at one path, with their names. An array file may hold many if it is there alone."""
    first = sources[0]
    if len(sources) == 1 and is_stored(first) and first.label is None:
        entries = read_sets(Path(first.files[0]), passed_over)
        if not (count := len(entries.arrays)):
            raise ValueError(f"{first.path} holds no sets")
        if not _is_one_set(entries, axes, among_others):
            if entries.doubt:
                raise ValueError(entries.doubt)
            parts = range(count) if entries.names is None else entries.names
            names = [f"{first.path}#{part}" for part in parts] if count > 1 else [str(first.path)]
            return entries._replace(names=names)
    paths, _, labels, sides, groups = zip(*sources, strict=True)
    return Entries(
        sources, _column(labels), _column(sides), [*map(str, paths)], None, _column(groups)
    )


def _is_one_set(entries: Entries, axes: int | None, among_others: bool) -> bool:
    """Whether a bare array, such as (a, b, c), is `a` frames of one set, and not `a` sets."""
    stack = entries.arrays
    if not isinstance(stack, np.ndarray) or entries.labels is not None:
        return False
    if axes:
        return stack.ndim == axes + 1
    return among_others and stack.dtype != np.uint8 and not are_matrices(stack)


def _column(values: Sequence[Any]) -> np.ndarray | None:
    return None if None in values else np.array(values)


def _joined(parts: list[Entries]) -> Entries:
    """The sets of several paths. A missing label is "", and a missing group is the set's name."""
    if len(parts) == 1:
        return parts[0]
    arrays, labels, sides, names, axes, groups, _ = zip(*parts, strict=True)

    def texts(columns: Sequence[Any], fillers: Sequence[Any]) -> np.ndarray | None:
        if all(column is None for column in columns):
            return None
        pairs = zip(columns, fillers, strict=True)
        return np.concatenate(
            [fill if c is None else as_labels(c).astype(str) for c, fill in pairs]
        )

    return Entries(
        [*chain(*arrays)],
        texts(labels, [[""] * len(named) for named in names]),
        None if any(column is None for column in sides) else np.concatenate(sides),
        [*chain(*names)],
        next(filter(None, axes), None),
        texts(groups, names),
    )
