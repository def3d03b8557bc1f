"""Read many sets at once on threads, and reduce each frame as it arrives."""

import itertools
import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from spdjax.data.arrays import read_set
from spdjax.data.pictures import is_animation, read_picture
from spdjax.data.preprocessing import Preprocessing, check_features, holds_pictures
from spdjax.data.small_jpegs import read_grey
from spdjax.data.sources import VIDEOS, Item, Note, Source, has_suffix, is_array_file, is_stored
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


def read_matrices(items: Sequence[Item], names: Sequence[str]) -> Iterator[np.ndarray]:
    widest = jax.dtypes.canonicalize_dtype(float)

    def read(item: Item, name: str) -> np.ndarray:
        return _as_numbers(stored_array(item), name, widest)

    return in_threads(read, items, names, _workers(items), threading.Event())


def read_frames(
    items: Sequence[Item],
    names: Sequence[str],
    settings: Preprocessing,
    features: Features | None,
    note: Note,
) -> Generator[np.ndarray]:
    """The frames of each set. `features` is called in this thread, so `with` blocks apply to it."""
    workers, widest = 1 if features else _workers(items), jax.dtypes.canonicalize_dtype(float)
    all_videos = sum(map(_video_bytes, items)) or 1
    abandoned = threading.Event()

    def read(item: Item, name: str) -> np.ndarray:
        if isinstance(item, Source) and not is_stored(item):
            # A video that is much longer than the others gets more of the decoder's threads.
            threads = max(math.ceil(CORES * _video_bytes(item) / all_videos), CORES // workers)
            frames = settings.reduce(_pictures(item.files, settings, threads, note))
            chunks = _chunks(itertools.takewhile(lambda _: not abandoned.is_set(), frames))
        else:
            chunks = _stored_chunks(stored_array(item), settings, features is not None, name)
        parts = (_as_numbers(_apply(features, chunk, name), name, widest) for chunk in chunks)
        first, second = next(parts, None), next(parts, None)
        if first is None:
            raise ValueError(f"{name} has no frames")
        if second is None:  # a large array that is mapped from its file is not copied
            return first
        return joined(itertools.chain([first, second], parts), spill=not is_stored(item))

    return in_threads(read, items, names, workers, abandoned)


def _pictures(
    files: Sequence[str], settings: Preprocessing, threads: int, note: Note
) -> Iterator[np.ndarray]:
    """The frames of one clip, or of some picture files, at the size that `settings` ask for."""
    size = settings.shape[0], settings.shape[1]
    if len(files) == 1 and (has_suffix(files[0], VIDEOS) or is_animation(files[0])):
        with Video(files[0], threads) as video:
            for frame in itertools.islice(video.frames(), 0, None, settings.step):
                yield frame.picture(size, settings.color)
        if video.damage:
            note(f"{files[0]} was read past {video.damage}.")
    elif settings.color:
        yield from (read_picture(file, size) for file in files[:: settings.step])
    else:
        yield from read_grey(files[:: settings.step], size)


def in_threads(
    read: Callable[[Item, str], T],
    items: Sequence[Item],
    names: Sequence[str],
    workers: int,
    abandoned: threading.Event,
) -> Generator[T]:
    """Yield `read(item, name)` in order. `abandoned` is set when no more results are wanted."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield from (pool.map if workers > 1 else map)(read, items, names)
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _workers(items: Sequence[Item]) -> int:
    """The number of threads to read with. Small files get one, since they hold Python's lock."""

    def useful(file: str) -> int:
        large = _LARGE_ARRAY if is_array_file(file) else _LARGE_PICTURE
        return CORES if has_suffix(file, VIDEOS) or Path(file).stat().st_size >= large else 1

    sample = [item for item in items[:: len(items) // 16 + 1] if isinstance(item, Source)]
    return min(max((useful(item.files[0]) for item in sample), default=1), CORES, len(items))


def _video_bytes(item: Item) -> int:
    if isinstance(item, Source) and has_suffix(item.files[0], VIDEOS):
        return Path(item.files[0]).stat().st_size
    return 0


def _stored_chunks(
    array: np.ndarray, settings: Preprocessing, for_features: bool, name: str
) -> Iterator[np.ndarray]:
    """The preprocessed frames of an array. They come in short chunks if a function awaits them."""
    if array.ndim < 2:
        raise ValueError(f"{name} has shape {array.shape}, not (frames, features)")
    frames = np.moveaxis(array, -1, 0) if settings.frames_axis == "last" else array
    # Frames that were saved from what `load` gave must not be stepped a second time.
    if not for_features and (
        settings.embedded or (settings.decoded and frames.shape[1:] == settings.shape)
    ):
        return iter([frames])
    frames = frames[:: settings.step]
    if holds_pictures(frames):
        if settings.equalize or frames.shape[1:] != settings.shape:
            return _chunks(settings.reduce(frames))
    elif (settings.size or settings.equalize) and not settings.embedded:
        raise ValueError(
            f"{name} holds {frames.dtype} of shape {frames.shape}, but the preprocessing is for "
            "pictures, which are uint8 (frames, height, width), with or without 3 colours"
        )
    return _chunks(iter(frames)) if for_features else iter([frames])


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
