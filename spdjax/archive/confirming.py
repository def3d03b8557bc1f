"""Settle whether a match that the codes suspect of being a copy is one, by watching both files."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from spdjax import linalg
from spdjax.archive.matching import PASSAGE_SECONDS, Hit
from spdjax.data.sources import Note
from spdjax.data.video import Video
from spdjax.sketches import COPY, footage
from spdjax.threads import parallel_map

MOST_REFUTED = 5  # after so many other takes, a query's weaker suspects are not watched
_CERTAIN = 0.05  # a nearer hit is a copy by its codes alone
_LIKELY = 0.46  # a nearer hit is a copy if the files cannot be watched
_SAME_IN_PART = 0.95  # the agreement that is needed of only a part of the probe
_PROBE, _SLACK = 6.0, 2.5  # seconds: of the query, and by which a hit may be misplaced


def confirmed(searches: Sequence[tuple[str, list[Hit]]], note: Note | None) -> list[list[Hit]]:
    """For the path of each query, its sorted hits, where only true copies still count as such.

    The other suspects follow the copies. A set that holds no copy is listed once.
    """
    with linalg.lapack.single_threaded():
        return parallel_map(lambda search: _confirmed(*search, note), searches)


def _confirmed(query: str, suspects: list[Hit], note: Note | None) -> list[Hit]:
    copies: list[Hit] = []
    others: list[Hit] = []
    refuted = 0
    for hit in suspects:
        # Pictures and arrays have no offset, and nothing to watch.
        doubtful = hit.copy and hit.distance > _CERTAIN and not np.isnan(hit.offset)
        if doubtful and (refuted >= MOST_REFUTED or not _is_same_footage(query, hit, note)):
            refuted += 1
            hit = hit._replace(order=COPY + hit.bits, distance=COPY)
        (copies if hit.copy else others).append(hit)
    firsts: dict[int, Hit] = {}
    for hit in copies + others:
        firsts.setdefault(hit.set, hit)
    return copies + sorted((hit for hit in firsts.values() if not hit.copy), key=lambda h: h.order)


def _is_same_footage(query: str, hit: Hit, note: Note | None) -> bool:
    """Watch the query around the middle of what its passage shares with the hit."""
    path, every = hit.member.path, footage.STRIDE / footage.RATE
    first = max(hit.origin, hit.start - hit.offset)
    last = min(hit.origin + PASSAGE_SECONDS, hit.end - hit.offset)
    start = max(hit.origin, (first + last - _PROBE) / 2)
    try:
        probe = _frames(query, start, _PROBE, every)
        seconds = len(probe) * every + 2 * _SLACK
        stretch = _frames(path, start + hit.offset - _SLACK, seconds, 1 / footage.RATE)
    except ValueError as error:
        if note:
            note(f"The codes alone judged whether {path} is a copy or another take: {error}.")
        return hit.distance < _LIKELY
    if footage.agreement(probe, stretch) > footage.SAME:
        return True
    # Where a short set ends, a compilation goes on with other footage, which hides the agreement.
    times = start + every * np.arange(len(probe))
    shared = probe[(first <= times) & (times < last)]
    is_shorter = len(probe) / 3 <= len(shared) < len(probe) - 1
    return is_shorter and footage.agreement(shared, stretch) > _SAME_IN_PART


def _frames(
    path: str, start: float, seconds: float, every: float
) -> UInt8[np.ndarray, "frames rows columns"]:
    with Video(path) as video:
        count = max(round((seconds + min(start, 0)) / every), 1)
        frames = itertools.islice(video.sample(every, start), count)
        pictures = [frame.picture(footage.SHAPE, color=False) for frame in frames]
    if not pictures:
        raise ValueError(f"cannot read {path}: it has become shorter")
    return np.stack(pictures)
