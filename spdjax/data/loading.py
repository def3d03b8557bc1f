"""`load`: from a folder, a manifest or a file to sets."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from spdjax.data.extracting import extract
from spdjax.data.finding import Found, find
from spdjax.data.pooling import checked
from spdjax.data.preprocessing import MAX_SIDE, Preprocessing, check_features, holds_pictures
from spdjax.data.reading import Features, read_frames, read_matrices, stored_array
from spdjax.data.sets import ImageSets, Matrices, Sets, are_matrices
from spdjax.data.sources import Item, Note, Source, is_stored
from spdjax.data.spilling import joined
from spdjax.features import Extractor
from spdjax.progress import track
from spdjax.storage import PathLike

PIXELS = "pixels"


def load(
    path: PathLike | Sequence[PathLike] | Sequence[Source],
    preprocessing: Preprocessing | Extractor | None = None,
    *,
    features: PathLike | Features | None = None,
    labelled: bool = True,
    progress: bool = False,
    note: Note | None = None,
) -> Any:
    """Read `ImageSets`; `Matrices` if the files hold those; or `PatchSets` through a network.

    Args:
        path: A folder, a CSV manifest, a video, a picture, or a .npy, .npz or .mat file; or a
            list of them.
        preprocessing: How pictures are reduced. For queries, pass the model's `preprocessing`.
        features: A pretrained network, as "dinov2-small" or a folder of weights; or a function
            that turns up to 64 reduced frames of a set into (frames, features), as a CNN does.
            With None or "pixels", a frame's features are its pixels.
        labelled: With False, there are no labels or split, and folders may nest in any way.
        progress: Draw a progress bar.
        note: Takes a sentence about each kind of file that is passed over, and about each damaged
            video that is read on. Without it, such damage gives a warning.

    Returns:
        The sets, with `names`, `preprocessing` and, where the files give them, `labels`,
        `is_train` and `groups`. A set's name is its path, or `file#name` for one of many in a
        file. If only some of several paths give labels, the other sets have the label "".
    """
    if not isinstance(preprocessing, Preprocessing | Extractor | None):
        raise TypeError(f"expected a data.Preprocessing, such as a model's, not {preprocessing!r}")
    axes = preprocessing.axes if isinstance(preprocessing, Preprocessing) else None
    found = find(path, labelled, axes, note)
    return read(found, preprocessing, features, progress, note or warnings.warn)


def read(
    found: Found,
    preprocessing: Preprocessing | Extractor | None,
    features: PathLike | Features | None,
    progress: bool,
    note: Note,
) -> Any:
    """The second stage of loading: the contents of the sets that were found."""
    if isinstance(preprocessing, Extractor) or not is_pixels_or_function(features):
        return extract(found, _extractor(preprocessing, features), progress, note)
    settings, features = preprocessing or Preprocessing(), features if callable(features) else None
    stored = all(map(is_stored, found.items))
    if found.frames_axis is None and stored and are_matrices(map(stored_array, found.items)):
        return _matrices(found, progress)
    return _image_sets(found, settings, features, progress, note)


def is_pixels_or_function(features: object) -> bool:
    return features is None or features == PIXELS or callable(features)


def _extractor(preprocessing: Preprocessing | Extractor | None, features: Any) -> Extractor:
    if isinstance(preprocessing, Extractor):
        if features is None:
            return preprocessing
        if is_pixels_or_function(features):
            raise ValueError(f"the model reads files through {preprocessing.name}, not {features}")
        return preprocessing.moved(features)
    if preprocessing not in (None, Preprocessing()):
        raise ValueError(f"a size, colour or equalising is for pixels, and not for {features}")
    return Extractor.of(features)


def _matrices(found: Found, progress: bool) -> Sets:
    items, names = found.items, found.names
    if not isinstance(items, np.ndarray) or np.iscomplexobj(items) or not items.dtype.isnative:
        arrays = track(read_matrices(items, names), "Reading", progress, len(items))
        items = joined(_alike((array[None] for array in arrays), names, []))
    check_features(items.shape[-1], names[0])
    return checked(Matrices(items, **found.columns, preprocessing=Preprocessing()))


def _image_sets(
    found: Found, settings: Preprocessing, features: Features | None, progress: bool, note: Note
) -> ImageSets:
    items, names, axis = found.items, found.names, found.frames_axis or settings.frames_axis
    if axis is None and found.from_matlab:
        axis = _varying_axis(filter(is_stored, items), names[0])
    settings = _settled(settings.replace(frames_axis=axis), items, features)
    lengths: list[int] = []
    with closing(read_frames(items, names, settings, features, note)) as arrays:
        frames = joined(_alike(track(arrays, "Reading", progress, len(items)), names, lengths))
    plain = holds_pictures(frames)  # pictures are known by their type
    settings = settings.replace(axes=None if plain else frames.ndim - 1)
    if (settings.step > 1 or settings.equalize) and not all(map(is_stored, items)):
        settings = settings.replace(decoded=True)
    return ImageSets(frames, np.cumsum([0, *lengths]), **found.columns, preprocessing=settings)


def _alike(
    arrays: Iterable[np.ndarray], names: list[str], lengths: list[int]
) -> Iterator[np.ndarray]:
    """The arrays, once each is known to fit the first. Their lengths are added to `lengths`."""
    for array, name in zip(arrays, names, strict=True):
        if not lengths:
            shape, pixels = array.shape[1:], array.dtype == np.uint8
        if array.shape[1:] != shape:
            raise ValueError(
                f"{name} holds items of shape {array.shape[1:]}, but {names[0]} of {shape}"
            )
        if (array.dtype == np.uint8) != pixels:
            one, other = (names[0], name) if pixels else (name, names[0])
            raise ValueError(
                f"{one} holds uint8 pixels, which are divided by 255, but {other} does not: save "
                "both in one type"
            )
        lengths.append(len(array))
        yield array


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
    """The settings with the size that pictures will have, once that is known to be in bounds."""
    if not all(map(is_stored, items)):
        if settings.embedded and features is None:
            raise ValueError(
                "the model was trained on features that a function made from pictures: give it "
                "files of such features, or pass that function to spdjax.data.load"
            )
        settings = settings.replace(size=settings.shape[:2])
    if settings.size is None:
        frames = np.moveaxis(stored_array(items[0]), -(settings.frames_axis == "last"), 0)
        if holds_pictures(frames):
            settings = settings.replace(size=frames.shape[1:3], color=frames.ndim == 4)
    elif features is None and not settings.embedded:
        check_features(math.prod(settings.shape), f"a picture of shape {settings.shape}")
    elif max(settings.shape) > MAX_SIDE:
        raise ValueError(
            f"the size is {settings.size}, and the limit is {MAX_SIDE:,} pixels a side"
        )
    return settings.replace(embedded=settings.embedded or features is not None)
