"""Many sets are read at once, and each is reduced as it streams in."""

import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from numpy.typing import ArrayLike

from spdjax.data import media
from spdjax.data.archives import read_set
from spdjax.data.preprocessing import Preprocessing, check_features, holds_pictures
from spdjax.data.sources import Source
from spdjax.data.variables import is_array_file

Features = Callable[[np.ndarray], ArrayLike]
Item = Source | np.ndarray

_CHUNK = 64  # frames


def is_stored(item: Item) -> bool:
    """Whether a set is kept as numbers, and needs no decoding."""
    return isinstance(item, np.ndarray) or is_array_file(item.files[0])


def stored_array(item: Item) -> np.ndarray:
    return item if isinstance(item, np.ndarray) else read_set(Path(item.files[0]))


def read_matrices(items: Sequence[Item], names: Sequence[str]) -> Iterator[np.ndarray]:
    for item, name in zip(items, names, strict=True):
        yield _as_numbers(stored_array(item), name)


def read_frames(
    items: Sequence[Item], names: Sequence[str], settings: Preprocessing, features: Features | None
) -> Iterator[np.ndarray]:
    """The frames of each set. `features` runs in the caller's thread, and so in its contexts."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = 1 if features or not any(map(_is_heavy, items)) else min(cores or 1, len(items))
    abandoned = threading.Event()

    def read(item: Item, name: str) -> np.ndarray:
        if isinstance(item, Source) and not is_stored(item):
            frames = media.decode(item.files, settings, max((cores or 1) // workers, 1))
            chunks = _chunks(itertools.takewhile(lambda _: not abandoned.is_set(), frames))
        else:
            chunks = _stored_chunks(stored_array(item), settings, features is not None, name)
        parts = [_as_numbers(_apply(features, chunk, name), name) for chunk in chunks]
        if not parts:
            raise ValueError(f"{name} has no frames")
        return np.concatenate(parts)

    pool = ThreadPoolExecutor(workers)
    try:
        yield from (pool.map if workers > 1 else map)(read, items, names)
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _is_heavy(item: Item) -> bool:
    """Whether decoding outweighs Python's part. If not, threads would only wait for each other."""
    return isinstance(item, Source) and not is_stored(item) and media.is_heavy(item.files[0])


def _stored_chunks(
    array: np.ndarray, settings: Preprocessing, small: bool, name: str
) -> Iterator[np.ndarray]:
    if array.ndim < 2:
        raise ValueError(f"{name} has shape {array.shape}, not (frames, features)")
    frames = np.moveaxis(array, -1, 0) if settings.frames_axis == "last" else array
    frames = frames[:: settings.step]
    if holds_pictures(frames):
        if settings.equalize or frames.shape[1:] != settings.shape:
            return _chunks(map(settings.reduce, frames))
    elif (settings.size or settings.equalize) and not settings.embedded:
        raise ValueError(
            f"{name} holds {frames.dtype} of shape {frames.shape}, but the preprocessing is for "
            "pictures, which are uint8 (frames, height, width), with or without 3 colours"
        )
    return _chunks(iter(frames)) if small else iter([frames])


def _chunks(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    while chunk := list(itertools.islice(frames, _CHUNK)):
        yield np.stack(chunk)


def _apply(features: Features | None, frames: np.ndarray, name: str) -> np.ndarray:
    if features is None:
        return frames
    values = np.asarray(features(frames))
    if values.ndim < 2 or len(values) != len(frames):
        raise ValueError(
            f"`features` turned {len(frames)} frames of {name} into shape {values.shape}, "
            f"not ({len(frames)}, features)"
        )
    return values


def _as_numbers(array: np.ndarray, name: str) -> np.ndarray:
    """A copy in memory that is real, finite, and no more precise than JAX will use."""
    check_features(math.prod(array.shape[1:]), name)
    if array.dtype.kind == "c":
        if np.abs(array.imag).max(initial=0) > 1e-6 * np.abs(array.real).max(initial=0):
            raise ValueError(f"{name} holds complex numbers, and only real ones are supported")
        array = array.real
    if array.dtype == np.uint8:
        return np.array(array)
    dtype = jax.dtypes.canonicalize_dtype(np.result_type(array.dtype, np.float32))
    with np.errstate(over="ignore"):
        values = np.array(array, dtype, order="C")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinite values, or ones that overflow {dtype}")
    return values
