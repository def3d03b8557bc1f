"""Cut a stream of patch tokens into windows of eight frames, each half over the one before."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from spdjax.data.patches import Chunk

Window = list[Chunk]  # of one frame each

FRAMES, HOP = 8, 4
_LONGEST_GAP = 2.0  # seconds of blank frames that a window may span
_ROUNDING = 0.01  # seconds


def windows(chunks: Iterable[Chunk], start: float = 0.0) -> Iterator[Window]:
    """The windows from the time `start` on. Photos are one window, however many they are."""
    held: Window = []
    fresh = 0  # how many of the held frames are in no window yet
    for frame in _frames(chunks):
        if frame.times is not None:
            if frame.times[0] < start - _ROUNDING:
                continue
            if held and frame.times[0] - held[-1].times[0] > _LONGEST_GAP:  # type: ignore[index]
                yield from _last(held, fresh)
                held, fresh = [], 0
        held, fresh = [*held, frame], fresh + 1
        if frame.times is not None and len(held) >= FRAMES and fresh >= HOP:
            held, fresh = held[-FRAMES:], 0
            yield _alone(held)
    yield from _last(held, fresh)


def phases(chunks: Iterable[Chunk], every: float, count: int) -> list[list[Chunk]]:
    """Deal frames that are `every` seconds apart into `count` streams, as cards are dealt."""
    streams: dict[int, list[Chunk]] = defaultdict(list)
    frames: list[Any] = [*_frames(chunks)]
    for frame in frames:
        stream = streams[round((frame.times[0] - frames[0].times[0]) / every) % count]
        follows = stream and stream[-1].grid == frame.grid
        stream.append(frame._replace(before=stream[-1].patches[0] if follows else None))
    return list(streams.values())


def _last(held: Window, fresh: int) -> Iterator[Window]:
    """A window that ends with the frames that are left, and so overlaps by more than half."""
    if fresh:
        yield _alone(held if held[0].times is None else held[-FRAMES:])


def _alone(window: Window) -> Window:
    return [window[0]._replace(before=None), *window[1:]]


def _frames(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        for place in range(len(chunk.patches)):
            one = slice(place, place + 1)
            times = None if chunk.times is None else chunk.times[one]
            before = chunk.patches[place - 1] if place else chunk.before
            yield Chunk(times, chunk.patches[one], chunk.summary[one], chunk.grid, before)
