"""The first stage of loading: which sets some paths hold, and what is known about each."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spdjax.data.archives import Archive, read_archive
from spdjax.data.folders import Report, find_sets, ignore, refuse
from spdjax.data.layouts import label_sets
from spdjax.data.manifests import MANIFESTS, read_index, read_manifest
from spdjax.data.sets import is_symmetric
from spdjax.data.sources import (
    PICTURES,
    VIDEOS,
    Note,
    Source,
    as_labels,
    has_suffix,
    is_array_file,
    is_matlab,
    is_stored,
)
from spdjax.storage import PathLike


class Found(NamedTuple):
    items: Any  # a `Source` or an array for each set, as a list or as one stack
    columns: dict[
        str, Any
    ]  # `names`, `labels`, `is_train` and `groups`, as a collection takes them
    frames_axis: str | None  # where the layout settles it
    from_matlab: bool

    @property
    def names(self) -> list[str]:
        return self.columns["names"]


def find(
    path: PathLike | Sequence[PathLike],
    labelled: bool = True,
    axes: int | None = None,
    note: Note | None = None,
) -> Found:
    """The sets at one or more paths. Only array files that may hold several sets are read."""
    paths = [path] if isinstance(path, str | os.PathLike) else path
    left_out: dict[str, list[Path]] = defaultdict(list)
    listed = [
        list_sets(Path(each), labelled, passed_over=lambda file, why: left_out[why].append(file))
        for each in paths
    ]
    if not listed:
        raise ValueError("there are no paths to load")
    for reason, (first, *others) in left_out.items() if note else ():
        more = f", and {len(others):,} more of its kind" if others else ""
        note(f"Passed over {first}, which {reason}{more}.")  # type: ignore[misc]
    joined = _joined([_contents(sources, axes, len(listed) > 1) for sources in listed])
    columns = {"names": joined.names, "groups": joined.groups}
    if labelled:
        labels = None if joined.labels is None else as_labels(joined.labels)
        columns |= {"labels": labels, "is_train": joined.is_train}
    from_matlab = any(is_matlab(source.files[0]) for source in chain(*listed))
    return Found(joined.arrays, columns, joined.frames_axis, from_matlab)


def list_sets(
    path: Path, labelled: bool = True, bad: Report = refuse, passed_over: Report = ignore
) -> list[Source]:
    """The sets in a folder, a manifest or a file, unread. `find_sets` explains the two reports."""
    path = path.expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if has_suffix(path, MANIFESTS) and not path.is_dir():
        return read_manifest(path, bad, passed_over)
    if listed := read_index(path):
        return listed
    if path.is_dir():
        sources = find_sets(path, bad, passed_over)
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


def _contents(sources: list[Source], axes: int | None, among_others: bool) -> Archive:
    """The sets at one path, with their names. Only an array file that is alone may hold many."""
    first = sources[0]
    if len(sources) == 1 and is_stored(first) and first.label is None:
        archive = read_archive(Path(first.files[0]))
        if not (count := len(archive.arrays)):
            raise ValueError(f"{first.path} holds no sets")
        if not _is_one_set(archive, axes, among_others):
            parts = range(count) if archive.names is None else archive.names
            names = [f"{first.path}#{part}" for part in parts] if count > 1 else [str(first.path)]
            return archive._replace(names=names)
    paths, _, labels, sides, groups = zip(*sources, strict=True)
    return Archive(
        sources, _column(labels), _column(sides), [*map(str, paths)], None, _column(groups)
    )


def _is_one_set(archive: Archive, axes: int | None, among_others: bool) -> bool:
    """Whether a bare array, such as (a, b, c), is `a` frames of one set, and not `a` sets."""
    stack = archive.arrays
    if not isinstance(stack, np.ndarray) or archive.labels is not None:
        return False
    if axes:
        return stack.ndim == axes + 1
    return among_others and stack.dtype != np.uint8 and not is_symmetric(stack[0])


def _column(values: Sequence[Any]) -> np.ndarray | None:
    return None if None in values else np.array(values)


def _joined(archives: list[Archive]) -> Archive:
    """The sets of several paths. A missing label is "", and a missing group is the set's name."""
    if len(archives) == 1:
        return archives[0]
    arrays, labels, sides, names, axes, groups = zip(*archives, strict=True)

    def texts(columns: Sequence[Any], fillers: Sequence[Any]) -> np.ndarray | None:
        if all(column is None for column in columns):
            return None
        pairs = zip(columns, fillers, strict=True)
        return np.concatenate(
            [fill if c is None else as_labels(c).astype(str) for c, fill in pairs]
        )

    return Archive(
        [*chain(*arrays)],
        texts(labels, [[""] * len(named) for named in names]),
        None if any(column is None for column in sides) else np.concatenate(sides),
        [*chain(*names)],
        next(filter(None, axes), None),
        texts(groups, names),
    )
