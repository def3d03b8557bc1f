"""`load` finds the sets in a folder, a manifest or a file, and then reads them."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from spdjax.data.extracting import extract
from spdjax.data.finding import find
from spdjax.data.pooling import checked
from spdjax.data.preprocessing import MAX_SIDE, Preprocessing, check_features, holds_pictures
from spdjax.data.reading import Features, frames_first, read_frames, stored_array
from spdjax.data.sets import ImageSets, Matrices, Sets, alike, are_matrices, digest
from spdjax.data.sources import EITHER, Found, Note, Source, is_stored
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
    labelled: bool | None = True,
    progress: bool = False,
    note: Note | None = None,
) -> Any:
    """Read sets from files, as `ImageSets`, `Matrices` or, with a network, `PatchSets`.

    Args:
        path: A folder, a CSV manifest, a video, a picture, a .npy, .npz or .mat file, or a list
            of any of these.
        preprocessing: How pictures are reduced. For queries, pass the model's `preprocessing`.
        features: A pretrained network, given as "dinov2-small" or as a folder of weights. It may
            also be a function, such as a CNN, that turns up to 64 reduced frames of a set into an
            array (frames, features). With None or "pixels", a frame's features are its pixels.
        labelled: With False, there are no labels or split, and folders may nest in any way.
            With None, that is so only if the folders leave the labels in doubt.
        progress: Whether to draw a progress bar.
        note: A function that is called with a sentence about each kind of file that is passed
            over, and about each damaged video. Without it, a damaged video gives a warning.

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
    """Read the sets that `find` has found. This is the second stage of loading."""
    if isinstance(preprocessing, Extractor) or not is_pixels_or_function(features):
        return extract(found, _extractor(preprocessing, features), progress, note)
    settings, features = preprocessing or Preprocessing(), features if callable(features) else None
    undecided = all(map(is_stored, found.items)) and {*found.frames_axes} <= {None, EITHER}
    if undecided and are_matrices(map(stored_array, found.items)):
        return _matrices(found, progress, note)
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


def _matrices(found: Found, progress: bool, note: Note) -> Sets:
    items, names = found.items, found.names
    if not isinstance(items, np.ndarray) or np.iscomplexobj(items) or not items.dtype.isnative:
        arrays = read_frames(found, Preprocessing(), None, note)
        tracked = track(arrays, "Reading", progress, len(items))
        items = joined(alike((array[None] for array in tracked), names))
    check_features(items.shape[-1], names[0])
    return checked(Matrices(items, **found.columns, preprocessing=Preprocessing()))


def _image_sets(
    found: Found, settings: Preprocessing, features: Features | None, progress: bool, note: Note
) -> ImageSets:
    found, settings = _with_axes(found, settings)
    settings = _with_size(settings, found, features)
    offsets = [0]

    def counted(frames: np.ndarray) -> np.ndarray:
        offsets.append(offsets[-1] + len(frames))
        return frames

    with closing(read_frames(found, settings, features, note)) as arrays:
        tracked = track(arrays, "Reading", progress, len(found.items))
        frames = joined(map(counted, alike(tracked, found.names)))
    settings = settings.replace(axes=None if holds_pictures(frames) else frames.ndim - 1)
    sets = ImageSets(frames, np.array(offsets), **found.columns)
    return replace(sets, preprocessing=_recognising(sets, settings, found))


def _recognising(sets: ImageSets, settings: Preprocessing, found: Found) -> Preprocessing:
    """The settings with what it takes to tell these sets from raw ones, if they are saved."""
    if not (settings.step > 1 or settings.equalize) or settings.embedded or settings.decoded:
        return settings
    if any(frames.shape[1:] == sets.frames.shape[1:] for frames in _raw_frames(found)):
        return settings.replace(processed=tuple(sorted({*settings.processed, *map(digest, sets)})))
    return settings.replace(decoded=True)


def _raw_frames(found: Found) -> Iterator[np.ndarray]:
    """The frames of each set that is stored as numbers, before any preprocessing."""
    for item, axis in zip(found.items, found.frames_axes, strict=True):
        if is_stored(item):
            yield frames_first(stored_array(item), axis)


def _with_axes(found: Found, settings: Preprocessing) -> tuple[Found, Preprocessing]:
    """Settle each set's axis of frames. The settings record it only if all arrays agree on it."""
    given = settings.frames_axis
    defaults = {None: given, EITHER: given}
    if given is None and EITHER in found.frames_axes:
        defaults[EITHER] = _matlab_axis(found)
    axes = [defaults.get(axis, axis) for axis in found.frames_axes]
    used = {axis for item, axis in zip(found.items, axes, strict=True) if is_stored(item)}
    common = used.pop() if len(used) == 1 else given
    return found._replace(frames_axes=axes), settings.replace(frames_axis=common)


def _matlab_axis(found: Found) -> str:
    """The axis of frames in MATLAB files, whose authors use rows as often as columns.

    It is the one whose length varies, or else the one that gives frames like those of other files.
    """
    unsettled = np.array([axis == EITHER for axis in found.frames_axes])
    shapes = (stored_array(item).shape for item in found.take(unsettled).items)
    first = next(shapes)
    for shape in shapes:
        if shape != first:
            return "last" if shape[:-1] == first[:-1] else "first"
    other = next(_raw_frames(found.take(~unsettled)), None)
    if other is not None and first[1:] != first[:-1]:
        return "last" if other.shape[1:] == first[:-1] else "first"
    raise ValueError(
        f"{found.names[unsettled.argmax()]} is ambiguous: its shape {first} could hold {first[0]} "
        f"frames or {first[-1]}. Set the frames axis to 'first' or 'last'"
    )


def _with_size(settings: Preprocessing, found: Found, features: Features | None) -> Preprocessing:
    """The settings with the size that pictures will have. A size past the limits is refused."""
    if not all(map(is_stored, found.items)):
        if settings.embedded and features is None:
            raise ValueError(
                "the model was trained on features that a function made from pictures: give it "
                "files of such features, or pass that function to spdjax.data.load"
            )
        settings = settings.replace(size=settings.shape[:2])
    if settings.size is None:
        frames = next(_raw_frames(found))
        if holds_pictures(frames):
            settings = settings.replace(size=frames.shape[1:3], color=frames.ndim == 4)
    elif features is None and not settings.embedded:
        check_features(math.prod(settings.shape), f"a picture of shape {settings.shape}")
    elif max(settings.shape) > MAX_SIDE:
        raise ValueError(
            f"the size is {settings.size}, and the limit is {MAX_SIDE:,} pixels a side"
        )
    return settings.replace(embedded=settings.embedded or features is not None)
