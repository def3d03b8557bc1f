"""Clips and photos as a stream of patch tokens, which are computed once and then cached."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from jaxtyping import Float

from spdjax.data.pictures import is_clip
from spdjax.data.shots import RUN, Shot, clip_shots, interval, photo_shots
from spdjax.data.sources import Item, Note, Source
from spdjax.data.video import Video
from spdjax.features import Extractor, Moments, cache, central_weights
from spdjax.threads import ahead

_VERSION = 3  # of the cached entries: raise it whenever the same file would give other tokens
_MOST_PARTS = 5  # into which a long clip is cut, when a few runs stand for it

_Arrays = tuple[Any, Any, Any, Any]  # the times, patches, summary and grid of a chunk


class Chunk(NamedTuple):
    """The tokens of up to six consecutive frames, in half precision."""

    times: Float[np.ndarray, " frames"] | None  # in seconds; None for photos
    patches: Float[np.ndarray, "frames patches d"]
    summary: Float[np.ndarray, "frames d"]
    grid: tuple[int, int]  # the rows and columns, of which `patches` are the `central_patches`
    before: Float[np.ndarray, "patches d"] | None = None  # the frame before, if it compares

    @property
    def moments(self) -> Moments:
        return Moments.of(self.patches, central_weights(*self.grid), self.before)


class _Run(NamedTuple):
    """One run of a clip. The cache keeps the first three fields."""

    arrays: _Arrays | None  # None if it shows nothing
    past_the_end: bool
    damage: str  # all that the decoder has met so far
    new_key: str | None = None  # where to cache it, if it is not there yet


def fingerprint(item: Item) -> str:
    """A hash of all that a set's files, or its array of pictures, hold."""
    if isinstance(item, np.ndarray):
        return xxhash.xxh3_128_hexdigest(f"{item.shape}".encode() + item.tobytes())
    digest = xxhash.xxh3_128()
    for name in item.files:
        with Path(name).open("rb") as file:
            hashlib.file_digest(file, lambda: digest)  # type: ignore[arg-type,return-value]
    return digest.hexdigest()


def chunks(
    item: Item,
    extractor: Extractor,
    start: float = 0.0,
    *,
    whole: bool = True,
    contents: str | None = None,
    note: Note | None = None,
    threads: int = 0,
) -> Iterator[Chunk]:
    """The tokens of a clip or of some photos, in order. Blank frames are left out.

    Args:
        start: Begin with the run of frames that holds this time.
        whole: With False, a few evenly spread runs stand for a long clip.
        contents: The item's `fingerprint`, if it is known.
        note: Takes a sentence if the clip is damaged.
        threads: For the video decoder. With 0, there is one for each core.
    """
    settings = _VERSION, extractor.digest, extractor.patches, extractor.every
    key = xxhash.xxh3_128_hexdigest(f"{settings} {contents or fingerprint(item)}".encode())
    if isinstance(item, np.ndarray) or not is_clip(item):
        yield from _linked(_photo_chunks(item, extractor, key), math.inf)
        return
    damage: set[str] = set()
    with Video(item.files[0], threads) as video:
        every = interval(video, extractor)

        def runs(numbers: Iterable[int]) -> Iterator[Chunk]:
            for run in map(_finished, ahead(_started(video, extractor, key, numbers))):
                damage.add(run.damage)
                if run.arrays:
                    yield Chunk(*run.arrays)

        found = [] if whole else list(runs(_spread(_length(video) / (RUN * every))))
        first = int(max(start - video.start, 0) / (RUN * every))
        # If the spread runs fell on blank frames, there may still be something between them.
        yield from _linked(found or runs(itertools.count(first)), 1.5 * every)
    if note and any(damage):
        note(f"{item.files[0]} was read past {max(damage, key=len)}.")


def _photo_chunks(item: Item, extractor: Extractor, key: str) -> list[Chunk]:
    if (saved := cache.get(key)) is None:
        shots = photo_shots(item.files if isinstance(item, Source) else item, extractor)
        started = (_arrays(shot, extractor) for shot in shots)
        cache.put(key, saved := [_fetched(arrays) for arrays in ahead(started)])
    return [Chunk(*arrays) for arrays in saved]


def _started(
    video: Video, extractor: Extractor, key: str, numbers: Iterable[int]
) -> Iterator[_Run]:
    """These runs of a clip, until it ends. The network may still be working on the new ones."""
    shots: Iterator[Shot | None] = iter(())
    reached = None  # the run at which the decoder stands
    for number in numbers:
        if (saved := cache.get(name := f"{key}-{number}")) is not None:
            run = _Run(*saved)
        else:
            if number != reached:
                shots = clip_shots(video, extractor, number)
            upcoming, reached = list(itertools.islice(shots, 1)), number + 1
            arrays = _arrays(upcoming[0], extractor) if upcoming and upcoming[0] else None
            run = _Run(arrays, not upcoming, str(video.damage or ""), name)
        yield run
        if run.past_the_end:
            return


def _finished(run: _Run) -> _Run:
    if run.new_key is not None:
        run = run._replace(arrays=run.arrays and _fetched(run.arrays))
        cache.put(str(run.new_key), run[:3])
    return run


def _arrays(shot: Shot, extractor: Extractor) -> _Arrays:
    tokens = extractor(shot.pictures)
    grid = tuple(side // extractor.network.patch for side in shot.pictures.shape[1:3])
    return shot.times, tokens.patches, tokens.summary, grid


def _fetched(arrays: _Arrays) -> _Arrays:
    """Wait for the network, and round its tokens as the cache does, so that both agree."""
    times, *tokens, grid = arrays
    patches, summary = (np.asarray(array).astype(np.float16) for array in tokens)
    return times, patches, summary, grid


def _linked(chunks: Iterable[Chunk], gap: float) -> Iterator[Chunk]:
    """Give each chunk the frame before it, if that is within `gap` and has the same patches."""
    last: Chunk | None = None
    for chunk in chunks:
        if last is not None and last.grid == chunk.grid and _seconds_between(last, chunk) < gap:
            chunk = chunk._replace(before=last.patches[-1])
        yield (last := chunk)


def _seconds_between(first: Chunk, second: Chunk) -> float:
    return 0 if first.times is None or second.times is None else second.times[0] - first.times[-1]


def _length(video: Video) -> float:
    return (video.duration or max(frame.time for frame in video.frames())) - video.start


def _spread(runs: float) -> list[int]:
    """The runs that stand for a clip that is so many runs long: two at the start of each part.

    The parts are equal, and a longer clip has more of them.
    """
    parts = min(max(round(math.sqrt(runs / 2)), 1), _MOST_PARTS)
    starts = (int(part * runs / parts) for part in range(parts))
    return [number for start in starts for number in (start, start + 1) if number < max(runs, 1)]
