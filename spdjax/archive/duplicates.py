"""Group the sets that are copies of one another.

A few passages of each set are looked up among the others, so memory grows only with the archive.
Two sets are linked if one holds most of the other, and is not many times as long. The codes
suggest the links, and the files confirm them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from spdjax.archive.catalogue import Catalogue
from spdjax.archive.confirming import confirmed
from spdjax.archive.matching import Hit, Matcher, passages
from spdjax.archive.searching import Match, as_match
from spdjax.data.sources import Note
from spdjax.progress import track
from spdjax.search import Index
from spdjax.threads import slices

_PROBES = 5  # passages of each set
_NEIGHBOURS = 16  # windows of other sets that are checked for each passage
_BATCH, _WATCHED = 64, 16  # sets
_STILL_WEIGHT = 0.1  # of a passage in which nothing happens, where one that moves has 1 more
_LEAST_FRACTION = 0.3  # of the longer set's length, or a compilation would join all that it quotes


class Suspect(NamedTuple):
    """A whole set, and its hits in the sets that seem to hold most of it."""

    whole: Hit
    hits: list[Hit]


class _Probe(NamedTuple):
    """A passage that stands for a part of its set."""

    weight: float  # more if it moves, since all recordings of a camera agree while nothing happens
    rows: Int[np.ndarray, " windows"]


def suspects(catalogue: Catalogue, progress: bool) -> list[Suspect]:
    """The sets that are linked by their codes, which must all have long ones."""
    if not len(catalogue):
        return []
    matcher, linked = Matcher(catalogue), defaultdict(list)
    index = Index.from_codes(matcher.short_codes) if catalogue.scanner else None
    for batch in track(slices(len(catalogue), _BATCH), "Comparing", progress):
        probes = {number: _probes(matcher, number) for number in range(batch.start, batch.stop)}
        middles = np.array([rows[len(rows) // 2] for own in probes.values() for _, rows in own])
        count = _NEIGHBOURS + int(matcher.counts[batch].max())  # a set's own windows come first
        nearest = iter(_nearest(matcher, index, middles, count))
        for number, own in probes.items():
            for hit in _holders(matcher, number, [(probe, next(nearest)) for probe in own]):
                linked[number].append(hit)
                linked.setdefault(hit.set, [])
    return [Suspect(_whole(matcher, n), sorted(hits)) for n, hits in sorted(linked.items())]


def groups(suspects: list[Suspect], note: Note | None, progress: bool) -> list[list[Match]]:
    """The groups of confirmed copies, each with its longest set first."""
    from scipy.cluster.hierarchy import DisjointSet

    wholes = {whole.set: whole for whole, _ in suspects}
    joined = DisjointSet(wholes)
    for some in track(slices(len(suspects), _WATCHED), "Watching", progress and bool(suspects)):
        searches = [
            (whole.member.path, [hit for hit in hits if not joined.connected(whole.set, hit.set)])
            for whole, hits in suspects[some]
        ]
        for (whole, _), hits in zip(suspects[some], confirmed(searches, note), strict=True):
            for hit in (hit for hit in hits if hit.copy):
                joined.merge(whole.set, hit.set)
    found = ([wholes[n] for n in sorted(group)] for group in joined.subsets() if len(group) > 1)
    return [[*map(as_match, sorted(group, key=_length, reverse=True))] for group in found]


def _probes(matcher: Matcher, number: int) -> list[_Probe]:
    """The passage that moves most in each part of a set, with the liveliest first."""
    rows = np.arange(*matcher.offsets[number : number + 2])
    motion = matcher.long_codes(rows)["motion"]
    every = [_Probe(float(motion[p].mean() + _STILL_WEIGHT), rows[p]) for p in passages(len(rows))]
    chosen = []
    for part in np.array_split(np.arange(len(every)), min(len(every), _PROBES)):
        from_middle = np.roll(part, -(len(part) // 2))  # so that the middle wins a tie
        chosen.append(max((every[n] for n in from_middle), key=lambda probe: probe.weight))
    return sorted(chosen, key=lambda probe: -probe.weight)


def _holders(
    matcher: Matcher, number: int, probes: list[tuple[_Probe, np.ndarray]]
) -> Iterator[Hit]:
    """A hit in each set that holds most of this one, from its probes and the rows near each."""
    votes: dict[int, float] = defaultdict(float)
    liveliest: dict[int, Hit] = {}
    for probe, near in probes:
        for other, hit in _copies(matcher, number, probe.rows, near).items():
            votes[other] += probe.weight
            liveliest.setdefault(other, hit)
    half = sum(probe.weight for probe, _ in probes) / 2
    for other, hit in liveliest.items():
        shorter, longer = sorted(_length(_whole(matcher, n)) for n in (number, other))
        if votes[other] > half and shorter >= _LEAST_FRACTION * longer:
            yield hit


def _copies(matcher: Matcher, number: int, rows: np.ndarray, near: np.ndarray) -> dict[int, Hit]:
    """The best hit of a set's passage in each other set, among the windows `near` it."""
    near = near[(near >= 0) & (matcher.sets_of(near) != number)][:_NEIGHBOURS]
    if not len(near):
        return {}
    passage, codes = matcher.long_codes(rows), matcher.model_codes[rows]
    hits = matcher.hits(passage, codes, matcher.around(near, len(rows)), len(near), True)
    return {hit.set: hit for hit in reversed(hits)}


def _nearest(matcher: Matcher, index: Index | None, rows: np.ndarray, k: int) -> np.ndarray:
    """The windows nearest to those at `rows`, by short codes or, with none, by long ones."""
    if index is not None:
        return index.search(index.codes[rows], k)[1]
    candidates = matcher.candidates(np.arange(len(matcher.keys)))
    return np.argsort(-candidates.likeness(candidates.long_codes[rows]), kind="stable")[:, :k]


def _whole(matcher: Matcher, number: int) -> Hit:
    """A set as a copy of itself, from its start to its end."""
    first, last = matcher.long_codes(matcher.offsets[[number, number + 1]] - [0, 1])
    return Hit(0, number, 0, 0, float(first["start"]), float(last["end"]), matcher.member(number))


def _length(hit: Hit) -> float:
    """Seconds, or 0 for pictures, which are then never grouped with a video."""
    return float(np.nan_to_num(hit.end - hit.start))
