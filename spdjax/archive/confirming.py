"""Settle whether a match that the codes suspect of being a copy is one, by watching both files."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import UInt8

from spdjax import linalg
from spdjax.archive.catalogue import Catalogue
from spdjax.archive.matching import PASSAGE_SECONDS, Hit
from spdjax.data.sources import Note
from spdjax.data.video import Video
from spdjax.sketches import COPY, footage
from spdjax.threads import parallel_map

MOST_REFUTED = 5  # after so many other takes, a query's weaker suspects are not watched
_CERTAIN = 0.05  # a nearer hit is a copy by its codes alone
_LIKELY = 0.46  # a nearer hit is a copy if the files cannot be watched
_PROBE, _SLACK = 6.0, 2.5  # seconds: of the query, and by which a hit may be misplaced


class Found(NamedTuple):
    """A hit, with all that is needed of its set once the catalogue is closed."""

    hit: Hit
    path: str
    name: str
    label: str | None

    @classmethod
    def of(cls, hit: Hit, catalogue: Catalogue) -> Self:
        entry = catalogue.entry(hit.set)
        return cls(hit, catalogue.path(entry), catalogue.name(entry), entry.label or None)


def confirmed(searches: Sequence[tuple[str, list[Found]]], note: Note | None) -> list[list[Found]]:
    """For the path of each query, its sorted hits, where only true copies still count as such.

    The other suspects follow the copies. A set that holds no copy is listed once.
    """
    with linalg.lapack.single_threaded():
        return parallel_map(lambda search: _confirmed(*search, note), searches)


def _confirmed(query: str, suspects: list[Found], note: Note | None) -> list[Found]:
    others: dict[int, Found] = {}
    copies, refuted = [], 0
    for found in suspects:
        hit = found.hit
        # Pictures and arrays have no offset, and nothing to watch.
        doubtful = hit.copy and hit.distance > _CERTAIN and not np.isnan(hit.offset)
        if doubtful and (refuted >= MOST_REFUTED or not _is_same_footage(query, found, note)):
            refuted += 1
            found = found._replace(hit=hit._replace(order=COPY + hit.bits, distance=COPY))
        if found.hit.copy:
            copies.append(found)
        else:
            others.setdefault(hit.set, found)
    for found in copies:
        others.pop(found.hit.set, None)
    return copies + sorted(others.values(), key=lambda found: found.hit.order)


def _is_same_footage(query: str, found: Found, note: Note | None) -> bool:
    hit, path = found.hit, found.path
    first = max(hit.origin, hit.start - hit.offset)
    last = min(hit.origin + PASSAGE_SECONDS, hit.end - hit.offset)
    start, every = max(hit.origin, (first + last - _PROBE) / 2), footage.STRIDE / footage.RATE
    try:
        probe = _frames(query, start, _PROBE, every)
        seconds = len(probe) * every + 2 * _SLACK
        stretch = _frames(path, start + hit.offset - _SLACK, seconds, 1 / footage.RATE)
    except ValueError as error:
        if note:
            note(f"The codes alone judged whether {path} is a copy or another take: {error}.")
        return hit.distance < _LIKELY
    return footage.agreement(probe, stretch) > footage.SAME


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
