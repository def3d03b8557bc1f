"""`load`: from a folder, a manifest or a file to sets."""

import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from spdjax.data.finding import Found, find
from spdjax.data.pooling import checked
from spdjax.data.preprocessing import Preprocessing, check_features, holds_pictures
from spdjax.data.reading import Features, read_frames, read_matrices, stored_array
from spdjax.data.sets import ImageSets, Matrices, Sets, is_symmetric
from spdjax.data.sources import Item, Note, is_stored
from spdjax.progress import track
from spdjax.storage import PathLike


def load(
    path: PathLike | Sequence[PathLike],
    preprocessing: Preprocessing | None = None,
    *,
    features: Features | None = None,
    labelled: bool = True,
    progress: bool = False,
    note: Note | None = None,
) -> Sets:
    """Read `ImageSets`, or `Matrices` if that is what the files hold.

    Args:
        path: A folder, a CSV manifest, a video, a picture, or a .npy, .npz or .mat file; or a
            list of them.
        preprocessing: How pictures are reduced. For queries, pass the model's `preprocessing`.
        features: Turns up to 64 reduced frames of a set into (frames, features), as a CNN does.
        labelled: With False, there are no labels or split, and folders may nest in any way.
        progress: Draw a progress bar.
        note: Takes a sentence about each kind of file that is passed over, and about each damaged
            video that is read on. Without it, such damage gives a warning.

    Returns:
        The sets, with `names`, `preprocessing` and, where the files give them, `labels`,
        `is_train` and `groups`. A set's name is its path, or `file#name` for one of many in a
        file. If only some of several paths give labels, the other sets have the label "".
    """
    if not isinstance(preprocessing, Preprocessing | None):
        raise TypeError(f"expected a data.Preprocessing, such as a model's, not {preprocessing!r}")
    settings = preprocessing or Preprocessing()
    found = find(path, labelled, settings.axes, note)
    if found.frames_axis is None and _are_matrices(found.items):
        return _matrices(found, progress)
    return _image_sets(found, settings, features, progress, note or warnings.warn)


def _matrices(found: Found, progress: bool) -> Sets:
    items, names = found.items, found.names
    if not isinstance(items, np.ndarray) or np.iscomplexobj(items) or not items.dtype.isnative:
        arrays = list(track(read_matrices(items, names), "Reading", progress, len(items)))
        shape = _common_shape([array.shape for array in arrays], names)
        items = _join(arrays).reshape(-1, *shape)
    check_features(items.shape[-1], names[0])
    return checked(Matrices(items, **found.columns, preprocessing=Preprocessing()))


def _image_sets(
    found: Found, settings: Preprocessing, features: Features | None, progress: bool, note: Note
) -> ImageSets:
    items, names, axis = found.items, found.names, found.frames_axis or settings.frames_axis
    if axis is None and found.from_matlab:
        axis = _varying_axis(filter(is_stored, items), names[0])
    settings = _settled(settings.replace(frames_axis=axis), items, features)
    frames = read_frames(items, names, settings, features, note)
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
    settings = settings.replace(axes=None if plain else len(shape))
    return ImageSets(_join(arrays), offsets, **found.columns, preprocessing=settings)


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
