"""Keep the frames of long sets in a temporary file, so that their length costs no memory."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

MOST_HELD = 2**21  # bytes, which is three minutes of video at the default frame size


class _Spill(mmap.mmap):
    """A memory map of a temporary file, which is deleted when the last array that uses it is."""


def joined(parts: Iterable[np.ndarray], spill: bool = False) -> np.ndarray:
    """Concatenate `parts`. A large result goes to disk if `spill` is set or a part is on disk."""
    parts, held, size = iter(parts), [], 0
    for part in parts:
        held.append(part)
        size, spill = size + part.nbytes, spill or _spill_of(part) is not None
        if spill and size > MOST_HELD:
            return _written(chain(held, parts), np.result_type(*{p.dtype for p in held}))
    stop = sum(map(len, held))
    whole = np.empty((stop, *held[0].shape[1:]), np.result_type(*{p.dtype for p in held}))
    while held:  # each part is let go once it is copied, so that nothing is held twice
        start = stop - len(held[-1])
        whole[start:stop], stop = held.pop(), start
    return whole


def pieces(frames: np.ndarray) -> Iterator[np.ndarray]:
    """The frames, a few at a time. If they lie on disk, each piece leaves memory after its turn."""
    spill, count = _spill_of(frames), max(2**20 // frames[0].size, 1)
    for start in range(0, len(frames), count):
        yield frames[start : start + count]
        if spill is not None and hasattr(mmap, "MADV_DONTNEED"):
            spill.madvise(mmap.MADV_DONTNEED)


def _written(parts: Iterable[np.ndarray], dtype: np.dtype) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        for piece in chain.from_iterable(pieces(part) for part in parts if len(part)):
            file.write(np.ascontiguousarray(piece, dtype).data)
        file.flush()
        spill = _Spill(file.fileno(), 0)
    return np.ndarray(len(spill) // dtype.itemsize, dtype, spill).reshape(-1, *piece.shape[1:])


def _spill_of(array: object) -> _Spill | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, _Spill) else None
