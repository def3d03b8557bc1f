"""The sets at some paths, whether those are folders, manifests or single files."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spdjax.data.arrays import read_sets
from spdjax.data.finding.folders import find_sets
from spdjax.data.finding.layouts import AmbiguousLabels, label_sets
from spdjax.data.finding.manifests import read_index, read_manifest
from spdjax.data.sets import are_matrices
from spdjax.data.sources import (
    MANIFESTS,
    Found,
    Note,
    Paths,
    Report,
    Source,
    as_labels,
    has_suffix,
    ignore,
    is_data,
    is_stored,
    refuse,
    unsettled_axis,
)


def find(
    path: Paths | Sequence[Source],
    labelled: bool | None = True,
    axes: int | None = None,
    note: Note | None = None,
) -> Found:
    """The sets at some paths, or some of the sets that `list_sets` gave.

    Nothing is read, except an array file that may hold several sets. `axes` is the number of axes
    in a frame, if a model has settled that. `labelled` and `note` are as for `load`.
    """
    paths: Any = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise ValueError("there are no paths to load")
    if labelled is None:
        try:
            return find(paths, True, axes, note)
        except AmbiguousLabels as error:
            if note:
                note(f"Reading without labels, because {error.args[0]}.")
            labelled = False

    def is_one_set(stack: np.ndarray) -> bool:
        """Whether a bare array, such as (a, b, c), is `a` frames of one set, and not `a` sets."""
        if axes:
            return stack.ndim == axes + 1
        return len(listed) > 1 and stack.dtype != np.uint8 and not are_matrices(stack)

    with summarised(note) as passed_over:
        if isinstance(paths[0], Source):
            listed = [paths]
        else:
            listed = [list_sets(Path(each), labelled, passed_over=passed_over) for each in paths]
        found = Found.joined([_contents(each, is_one_set, passed_over) for each in listed])
    if not labelled:
        return found._replace(labels=None, is_train=None)
    return found if found.labels is None else found._replace(labels=as_labels(found.labels))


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


def _contents(
    sources: list[Source], is_one_set: Callable[[np.ndarray], bool], passed_over: Report
) -> Found:
    """The sets at one path. An array file may hold many if it is there alone."""
    first = sources[0]
    if len(sources) > 1 or not is_stored(first) or first.label is not None:
        paths, _, *columns = zip(*sources, strict=True)
        labels, sides, groups = (None if None in each else np.array(each) for each in columns)
        axes = [unsettled_axis(source.files[0]) for source in sources]
        return Found(sources, [*map(str, paths)], labels, sides, groups, axes)
    found = read_sets(Path(first.files[0]), is_one_set, passed_over)
    if not (count := len(found.items)):
        raise ValueError(f"{first.path} holds no sets")
    parts = range(count) if found.names is None else found.names
    names = [f"{first.path}#{part}" for part in parts] if count > 1 else [str(first.path)]
    return found._replace(names=names)
