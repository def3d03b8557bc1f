"""Read many sets at once on threads, and reduce each frame as it arrives."""

import itertools
import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from spdjax.data.arrays import read_set
from spdjax.data.pictures import is_clip, read_grey, read_picture
from spdjax.data.preprocessing import Preprocessing, check_features, holds_pictures
from spdjax.data.sets import digest
from spdjax.data.sources import VIDEOS, Found, Item, Note, Source, has_suffix, is_stored
from spdjax.data.spilling import joined
from spdjax.data.video import Video
from spdjax.threads import CORES

T = TypeVar("T")
Features = Callable[[np.ndarray], ArrayLike]

_CHUNK = 64  # frames
_LARGE_ARRAY, _LARGE_PICTURE = 2**18, 2**15  # bytes, from which threads are worth using


def stored_array(item: Item) -> np.ndarray:
    """The frames or the matrix of a set that is stored as numbers."""
    return item if isinstance(item, np.ndarray) else read_set(item.files[0])


def frames_first(array: np.ndarray, axis: str | None) -> np.ndarray:
    return np.moveaxis(array, -1, 0) if axis == "last" else array


def read_frames(
    found: Found, settings: Preprocessing, features: Features | None, note: Note
) -> Generator[np.ndarray]:
    """The frames of each set. `features` is called in this thread, so `with` blocks apply to it."""
    workers, widest = 1 if features else _workers(found.items), jax.dtypes.canonicalize_dtype(float)
    all_videos, processed = sum(map(_video_bytes, found.items)) or 1, set(settings.processed)

    def read(item: Item, name: str, axis: str | None, while_wanted: Callable) -> np.ndarray:
        if isinstance(item, Source) and not is_stored(item):
            # A video that is much longer than the others gets more of the decoder's threads.
            threads = max(math.ceil(CORES * _video_bytes(item) / all_videos), CORES // workers)
            frames: Iterable = settings.reduce(_pictures(item, settings, threads, note))
        else:
            frames = _stored_frames(stored_array(item), axis, settings, processed, features, name)
        if isinstance(frames, np.ndarray) and features is None:
            return _as_numbers(frames, name, widest)
        chunks = (_apply(features, chunk, name) for chunk in _chunks(while_wanted(frames)))
        return joined((_as_numbers(chunk, name, widest) for chunk in chunks), not is_stored(item))

    return in_threads(read, workers, found.items, found.names, found.frames_axes)


def in_threads(read: Callable[..., T], workers: int, *columns: Iterable) -> Generator[T]:
    """Yield `read(*row, while_wanted)` for each row of the `columns`, in order.

    `while_wanted(stream)` ends early once the caller has stopped, as it does after an error.
    """
    pool, stopped = ThreadPoolExecutor(workers), threading.Event()
    read = partial(read, while_wanted=partial(itertools.takewhile, lambda _: not stopped.is_set()))
    try:
        yield from (pool.map if workers > 1 else map)(read, *columns)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _pictures(
    source: Source, settings: Preprocessing, threads: int, note: Note
) -> Iterator[np.ndarray]:
    """The frames of one clip, or of some picture files, at the size that `settings` ask for."""
    size, files = (settings.shape[0], settings.shape[1]), source.files[:: settings.step]
    if is_clip(source):
        with Video(files[0], threads) as video:
            for frame in itertools.islice(video.frames(), 0, None, settings.step):
                yield frame.picture(size, settings.color)
        if video.damage:
            note(f"{files[0]} was read past {video.damage}.")
    elif settings.color:
        yield from (read_picture(file, size) for file in files)
    else:
        yield from read_grey(files, size)


def _workers(items: Sequence[Item]) -> int:
    """The number of threads to read with. Small files get one, since they hold Python's lock."""
    for item in items[:: len(items) // 16 + 1]:
        if isinstance(item, Source):
            large = _LARGE_ARRAY if is_stored(item) else _LARGE_PICTURE
            if _video_bytes(item) or Path(item.files[0]).stat().st_size >= large:
                return min(CORES, len(items))
    return 1


def _video_bytes(item: Item) -> int:
    if isinstance(item, Source) and has_suffix(item.files[0], VIDEOS):
        return Path(item.files[0]).stat().st_size
    return 0


def _stored_frames(
    array: np.ndarray,
    axis: str | None,
    settings: Preprocessing,
    processed: set[int],
    features: Features | None,
    name: str,
) -> Iterable[np.ndarray]:
    """The preprocessed frames of an array. They are still one array if none had to be changed."""
    if array.ndim < 2:
        raise ValueError(f"{name} has shape {array.shape}, not (frames, features)")
    if not len(frames := frames_first(array, axis)):
        raise ValueError(f"{name} has no frames")
    if features is None:  # what was saved from `load` must not be stepped a second time
        if processed and array.size and digest(array) in processed:
            return array
        if settings.embedded or (settings.decoded and frames.shape[1:] == settings.shape):
            return frames
    frames = frames[:: settings.step]
    if holds_pictures(frames):
        if settings.equalize or frames.shape[1:] != settings.shape:
            return settings.reduce(frames)
    elif (settings.size or settings.equalize) and not settings.embedded:
        raise ValueError(
            f"{name} holds {frames.dtype} of shape {frames.shape}, but the preprocessing is for "
            "pictures, which are uint8 (frames, height, width), with or without 3 colours"
        )
    return frames


def _chunks(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    while chunk := list(itertools.islice(frames, _CHUNK)):
        yield np.array(chunk)


def _apply(features: Features | None, frames: np.ndarray, name: str) -> np.ndarray:
    if features is None:
        return frames
    values = np.array(features(frames))  # a copy, in case it reuses a buffer
    if values.ndim < 2 or len(values) != len(frames):
        raise ValueError(
            f"`features` turned {len(frames)} frames of {name} into shape {values.shape}, "
            f"not ({len(frames)}, features)"
        )
    return values


def _as_numbers(array: np.ndarray, name: str, widest: np.dtype) -> np.ndarray:
    """The array as uint8 or as finite floats, in a type that is no wider than `widest`."""
    check_features(math.prod(array.shape[1:]), name)
    if array.dtype.kind == "c":
        if np.abs(array.imag).max(initial=0) > 1e-6 * np.abs(array.real).max(initial=0):
            raise ValueError(f"{name} holds complex numbers, and only real ones are supported")
        array = array.real
    if array.dtype == np.uint8:
        return np.ascontiguousarray(array)
    dtype = np.dtype(np.float32) if np.can_cast(array.dtype, np.float32) else widest
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(array, dtype)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinite values, or ones that overflow {dtype}")
    return values
