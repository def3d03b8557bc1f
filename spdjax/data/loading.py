"""`load`: from a folder, a manifest or a file to sets."""

import math
import os
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from spdjax.data import media
from spdjax.data.archives import Archive, read_archive
from spdjax.data.folders import find_sets, label_sets
from spdjax.data.manifests import MANIFESTS, read_index, read_manifest
from spdjax.data.pooling import checked
from spdjax.data.preprocessing import Preprocessing, check_features, holds_pictures
from spdjax.data.reading import Features, Item, is_stored, read_frames, read_matrices, stored_array
from spdjax.data.sets import ImageSets, Matrices, Sets, is_symmetric
from spdjax.data.sources import Source, as_labels, has_suffix
from spdjax.data.variables import is_array_file, is_matlab
from spdjax.progress import track
from spdjax.storage import PathLike


def load(
    path: PathLike | Sequence[PathLike],
    preprocessing: Preprocessing | None = None,
    *,
    features: Features | None = None,
    labelled: bool = True,
    progress: bool = False,
) -> Sets:
    """Read `ImageSets`, or `Matrices` if that is what the files hold.

    Args:
        path: A folder, a CSV manifest, a video, or a .npy, .npz or .mat file; or a list of them.
        preprocessing: How pictures are reduced. For queries, pass the model's `preprocessing`.
        features: Turns up to 64 reduced frames of a set into (frames, features), as a CNN does.
        labelled: With False, there are no labels or split, and folders may nest in any way.
        progress: Draw a progress bar.

    Returns:
        The sets, with `names`, `preprocessing` and, where the files give them, `labels` and
        `is_train`. A set's name is its path, or `file#name` for one of many in a file. If only
        some of several paths give labels, the other sets have the label "".
    """
    if not isinstance(preprocessing, Preprocessing | None):
        raise TypeError(f"expected a data.Preprocessing, such as a model's, not {preprocessing!r}")
    paths = [path] if isinstance(path, str | os.PathLike) else path
    found = [_find(Path(each).expanduser(), labelled) for each in paths]
    if not found:
        raise ValueError("there are no paths to load")
    settings = preprocessing or Preprocessing()
    archives = [_contents(sources, settings.axes, len(found) > 1) for sources in found]
    items, labels, is_train, names, axis = _joined(archives)
    columns: dict[str, Any] = {"names": names, "preprocessing": Preprocessing()}
    if labelled:
        columns |= {"labels": None if labels is None else as_labels(labels), "is_train": is_train}

    if axis is None and _are_matrices(items):
        if not isinstance(items, np.ndarray) or np.iscomplexobj(items) or not items.dtype.isnative:
            arrays = list(track(read_matrices(items, names), "Reading", progress, len(items)))
            shape = _common_shape([array.shape for array in arrays], names)
            items = _join(arrays).reshape(-1, *shape)
        check_features(items.shape[-1], names[0])
        return checked(Matrices(items, **columns))

    if axis is None and any(is_matlab(source.path) for sources in found for source in sources):
        axis = settings.frames_axis or _varying_axis(filter(is_stored, items), names[0])
    settings = _settled(settings.replace(frames_axis=axis or settings.frames_axis), items, features)
    frames = read_frames(items, names, settings, features)
    arrays = list(track(frames, "Reading", progress, len(items)))
    shape = _common_shape([array.shape[1:] for array in arrays], names)
    pixels = [array.dtype == np.uint8 for array in arrays]
    if any(pixels) and not all(pixels):
        raise ValueError(
            f"{names[pixels.index(True)]} holds uint8 pixels, which are divided by 255, but "
            f"{names[pixels.index(False)]} does not: save both in one type"
        )
    offsets = np.cumsum([0, *map(len, arrays)])
    plain = holds_pictures(arrays[0])  # pictures are known by their type
    columns["preprocessing"] = settings.replace(axes=None if plain else len(shape))
    return ImageSets(_join(arrays), offsets, **columns)


def is_data(path: Path) -> bool:
    """Whether `load` takes paths of this kind."""
    suffixes = MANIFESTS + media.VIDEOS + media.PICTURES
    return path.is_dir() or is_array_file(path) or has_suffix(path, suffixes)


def _find(path: Path, labelled: bool) -> list[Source]:
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if has_suffix(path, MANIFESTS) and not path.is_dir():
        return read_manifest(path)
    if listed := read_index(path):
        return listed
    if path.is_dir():
        return label_sets(find_sets(path), path) if labelled else find_sets(path)
    if not is_data(path):
        raise ValueError(
            f"cannot read {path}: expected a folder, a video, or a .csv, .npy, .npz or .mat file"
        )
    return [Source(path, [str(path)])]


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
    paths, _, labels, sides = zip(*sources, strict=True)
    return Archive(sources, _column(labels), _column(sides), [*map(str, paths)])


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
    """The sets of several paths. Where only some have labels, the others have ""."""
    if len(archives) == 1:
        return archives[0]
    arrays, labels, sides, names, axes = zip(*archives, strict=True)
    texts = [
        [""] * len(named) if column is None else as_labels(column).astype(str)
        for named, column in zip(names, labels, strict=True)
    ]
    return Archive(
        [*chain(*arrays)],
        None if all(column is None for column in labels) else np.concatenate(texts),
        None if any(column is None for column in sides) else np.concatenate(sides),
        [*chain(*names)],
        next(filter(None, axes), None),
    )


def _are_matrices(items: Sequence[Item]) -> bool:
    """Whether most of a sample is symmetric. A stray matrix that is not is then named as bad."""
    sample = items[:: math.ceil(len(items) / 9)]
    votes = sum(is_stored(item) and is_symmetric(stored_array(item)) for item in sample)
    return 2 * votes >= len(sample) and all(map(is_stored, items))


def _varying_axis(items: Iterable[Item], name: str) -> str:
    """The axis of frames in MATLAB files, whose authors use rows as often as columns."""
    shapes = (stored_array(item).shape for item in items)
    first = next(shapes)
    for shape in shapes:
        if shape != first:
            return "last" if shape[:-1] == first[:-1] else "first"
    raise ValueError(
        f"{name} is ambiguous: its shape {first} could hold {first[0]} frames or {first[-1]}. "
        "Set the frames axis to 'first' or 'last'"
    )


def _settled(
    settings: Preprocessing, items: Sequence[Item], features: Features | None
) -> Preprocessing:
    """The settings with the size that pictures will have."""
    if not all(map(is_stored, items)):
        if settings.embedded and features is None:
            raise ValueError(
                "the model was trained on features that a function made from pictures: give it "
                "files of such features, or pass that function to spdjax.data.load"
            )
        if features is None:
            check_features(math.prod(settings.shape), f"a picture of shape {settings.shape}")
        settings = settings.replace(size=settings.shape[:2])
    elif settings.size is None:
        frames = np.moveaxis(stored_array(items[0]), -(settings.frames_axis == "last"), 0)
        if holds_pictures(frames):
            settings = settings.replace(size=frames.shape[1:3], color=frames.ndim == 4)
    return settings.replace(embedded=settings.embedded or features is not None)


def _common_shape(shapes: list[tuple[int, ...]], names: list[str]) -> tuple[int, ...]:
    for shape, name in zip(shapes, names, strict=True):
        if shape != shapes[0]:
            raise ValueError(f"{name} holds items of shape {shape}, but {names[0]} of {shapes[0]}")
    return shapes[0]


def _join(arrays: list[np.ndarray]) -> np.ndarray:
    """`np.concatenate`, but it empties the list on the way, so that nothing is held twice."""
    stop = sum(map(len, arrays))
    joined = np.empty((stop, *arrays[0].shape[1:]), np.result_type(*{a.dtype for a in arrays}))
    while arrays:
        start = stop - len(arrays[-1])
        joined[start:stop], stop = arrays.pop(), start
    return joined
