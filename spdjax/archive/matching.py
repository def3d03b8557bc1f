"""Match a query's windows with an archive's, and merge neighbouring windows into moments.

A query is cut into passages of a few windows. A passage is laid along a set at every shift at
which the shorter of the two fits wholly inside the longer, and each such alignment scores the mean
of its pairs of windows.
"""

from collections import defaultdict
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real, UInt8

from spdjax import sketches
from spdjax.archive import scanning
from spdjax.archive.catalogue import Catalogue, Member
from spdjax.archive.reading import Query
from spdjax.distances import Hamming, Lookup
from spdjax.search import host

PASSAGE, PASSAGE_SECONDS = 4, 10.0  # in windows, and the most that they last
_SHORTLIST = 256  # the windows, and the further sets, that a scan passes on
_CENTRE_SAMPLE = 1024  # windows
_MOST_MOMENTS = 3  # listed for one set, if it holds the query's footage several times
_REPEAT = 0.6  # a set's further moment needs this fraction of its first one's margin as a copy
_NEAR = 2.0  # seconds; copied moments that are no further apart are one


class Hit(NamedTuple):
    """A moment of a set. Hits sort from the best to the worst."""

    order: float
    set: int
    distance: float  # from 0 to 1, and below `sketches.COPY` for a copy
    bits: int  # in which the trained model's codes differ
    start: float
    end: float
    member: Member
    origin: float = 0.0  # the time in the query at which its passage starts
    offset: float = 0.0  # from a time in the query to the same instant in the set; NaN for pictures

    @property
    def copy(self) -> bool:
        return self.distance < sketches.COPY


class Matcher:
    """Matches queries with the windows of a catalogue, which it knows by their rows."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.keys = catalogue, catalogue.keys()
        self.counts = catalogue.column("counts")
        self.offsets = np.concatenate([[0], self.counts.cumsum()])
        self.model_codes = catalogue.column("model_codes")
        self._held: tuple[np.ndarray, sketches.Candidates] | None = None

    @cached_property
    def short_codes(self) -> UInt8[np.ndarray, "windows bytes"]:
        return self.catalogue.column("short_codes")

    def long_codes(self, rows: Int[np.ndarray, " n"]) -> np.ndarray:
        return self.catalogue.windows(self.keys[rows])

    def member(self, number: int) -> Member:
        return self.catalogue.member(self.catalogue.entry(number))

    def sets_of(self, rows: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return np.searchsorted(self.offsets, rows, "right") - 1

    def best(self, query: Query, k: int) -> list[Hit]:
        """The `k` best moments for a query."""
        count, hits = len(query.long_codes), []
        tiles = passages(count)
        # A short set may lie across two of those, so copies are also sought in all other passages.
        across = {range(n, n + PASSAGE) for n in range(count - PASSAGE + 1)} - {*tiles}
        for passage in [*tiles, *across]:
            ours, codes = query.long_codes[passage], query.codes[passage]
            rows = self._shortlist(ours, codes, k)
            hits += self.hits(ours, codes, rows, k, copies_only=passage in across)
            for other in query.shifted:  # only a query of one passage has these
                origin = float(ours["start"][0])
                late = float(other["start"][0]) - origin
                hits += [
                    hit._replace(start=max(hit.start - late, 0), end=hit.end - late, origin=origin)
                    for hit in self.hits(other, codes[[0] * len(other)], rows, k, copies_only=True)
                ]
        return merged(hits)[:k]

    def hits(
        self,
        query: np.ndarray,
        codes: np.ndarray,
        rows: np.ndarray,
        k: int,
        copies_only: bool = False,
    ) -> list[Hit]:
        """The best moments of up to `k` sets for one passage, among ascending `rows`."""
        sets = self.sets_of(rows)
        laid = _Alignments(rows, sets, len(query))
        sameness, likeness, spans, ends = self._compared(query, rows, copies_only)
        distances = sketches.distance(laid.mean(sameness), laid.mean(likeness))
        offsets = laid.mean(spans[..., 0] - query["start"][:, None])
        bits = np.zeros(len(distances), int)
        if codes.shape[1]:
            differing = host.distances(Hamming(codes), self.model_codes[rows])
            bits = np.rint(laid.mean(differing)).astype(int)
        copies = distances < sketches.COPY
        orders = np.where(copies, distances, distances + bits)

        fits = laid.pairs == np.minimum(self.counts[laid.sets], len(query))
        wanted = np.flatnonzero(fits & copies if copies_only else fits)
        ranked = wanted[np.argsort(orders[wanted], kind="stable")]
        origin, hits = float(np.nan_to_num(query["start"][0])), []
        for best in laid.best_of_each_moment(ranked, copies, k):
            number, own = int(laid.sets[best]), spans[laid.of_pair == best]
            start, end = np.clip([own.min(), own.max()], 0, ends[sets == number].max()).tolist()
            scores = float(orders[best]), number, float(distances[best]), int(bits[best])
            hits.append(Hit(*scores, start, end, self.member(number), origin, float(offsets[best])))
        return hits

    def _compared(
        self, query: np.ndarray, rows: np.ndarray, copies_only: bool
    ) -> tuple[np.ndarray, ...]:
        """The sameness, likeness and span of each pair of windows, and the end of each row.

        The sets from a plain index have no long codes, so they get zeros and no times.
        """
        sameness, likeness = np.zeros((2, len(query), len(rows)), np.float32)
        spans, ends = np.full((len(query), len(rows), 2), np.nan), np.full(len(rows), np.nan)
        if (known := self.keys[rows] > 0).any():
            candidates = self.candidates(rows[known])
            theirs = candidates.long_codes
            ends[known] = theirs["end"]
            sameness[:, known], spans[:, known] = sketches.sameness(sketches.rounded(query), theirs)
            if not copies_only:
                likeness[:, known] = candidates.likeness(query)
        return sameness, likeness, spans, ends

    def around(self, rows: Int[np.ndarray, " n"], count: int) -> Int[np.ndarray, " _"]:
        """The rows, and their neighbours that a passage of `count` windows could also cover."""
        sets = self.sets_of(rows)
        near = rows + np.arange(-(reach := max(count - 1, 1)), reach + 1)[:, None]
        return np.unique(np.clip(near, self.offsets[sets], self.offsets[sets + 1] - 1))

    def _shortlist(self, query: np.ndarray, codes: np.ndarray, k: int) -> Int[np.ndarray, " _"]:
        if len(self.keys) <= scanning.FEW:
            return np.arange(len(self.keys))
        middle = slice(len(query) // 2, len(query) // 2 + 1)
        rows = []
        if codes.shape[1]:
            rows.append(self._nearest(Hamming(codes[middle]), self.model_codes, k))
        if scanner := self.catalogue.scanner:
            rows.append(self._nearest(scanner.query(query[middle]), self.short_codes, k))
        else:  # nearly all sets came from a plain index
            rows.append(np.flatnonzero(self.keys))
        return self.around(np.concatenate(rows), len(query))

    def _nearest(self, query: Hamming | Lookup, codes: np.ndarray, k: int) -> Int[np.ndarray, " _"]:
        """The nearest windows and, as one long video may hold them all, the nearest sets' best."""
        distances = host.distances(query, codes)[0]
        sets = _least(np.minimum.reduceat(distances, self.offsets[:-1]), max(_SHORTLIST, 2 * k))
        bounds = zip(self.offsets[sets], self.offsets[sets + 1], strict=True)
        best = [start + distances[start:stop].argmin() for start, stop in bounds]
        return np.concatenate([_least(distances, _SHORTLIST), best])

    def candidates(self, rows: Int[np.ndarray, " n"]) -> sketches.Candidates:
        """The long codes of some rows. They are kept, since a small archive's are always wanted."""
        if self._held is None or not np.array_equal(self._held[0], rows):
            self._held = rows, sketches.Candidates(self.long_codes(rows), self._centre)
        return self._held[1]

    @cached_property
    def _centre(self) -> dict[str, np.ndarray]:
        most = scanning.FEW if len(self.keys) <= scanning.FEW else _CENTRE_SAMPLE
        return sketches.centre_of(scanning.sample(self.catalogue, most))


class _Alignments:
    """The ways to lay a passage of `count` windows along the sets that some rows are in.

    Each pair of a window of the passage and a row belongs to one alignment.
    """

    def __init__(self, rows: np.ndarray, sets: np.ndarray, count: int) -> None:
        # An alignment is known by the row under the passage's start. A gap keeps the sets apart.
        starts = rows - np.arange(count)[:, None] + 2 * count * sets
        self.starts, first, of_pair, self.pairs = np.unique_all(starts)
        self.of_pair, self.sets = of_pair.reshape(starts.shape), sets[first % len(rows)]

    def mean(self, values: Real[np.ndarray, "count rows"]) -> Float[np.ndarray, " alignments"]:
        return np.bincount(self.of_pair.ravel(), values.ravel()) / self.pairs

    def best_of_each_moment(self, ranked: np.ndarray, copies: np.ndarray, k: int) -> np.ndarray:
        """Of the `ranked` alignments, the first of each moment, in the first `k` sets.

        Neighbouring alignments that are all copies are one moment, and so is the rest of a set.
        """
        apart = np.diff(self.starts, prepend=self.starts[0]) > 1
        moments = np.where(copies, np.cumsum(apart | ~copies), -1 - self.sets)
        best = ranked[np.sort(np.unique(moments[ranked], return_index=True)[1])]
        first_sets = list(dict.fromkeys(self.sets[best].tolist()))[:k]
        return best[np.isin(self.sets[best], first_sets)]


def passages(windows: int) -> list[range]:
    """The fewest passages of nearly equal length that cover so many windows."""
    parts = np.array_split(np.arange(windows), -(-windows // PASSAGE))
    return [range(part[0], part[-1] + 1) for part in parts]


def merged(hits: list[Hit]) -> list[Hit]:
    """The hits of all passages, best first: each set's copied moments, or else its best one."""
    by_set: dict[int, list[Hit]] = defaultdict(list)
    for hit in sorted(hits):
        by_set[hit.set].append(hit)
    moments = (_moments([hit for hit in own if hit.copy]) or own[:1] for own in by_set.values())
    return sorted(chain.from_iterable(moments))


def _moments(copies: list[Hit]) -> list[Hit]:
    """Join the sorted hits of one set that lie in it as their passages lie in the query."""
    lines: list[dict[float, Hit]] = []  # each has the best hit of some passages, by their origins
    for hit in copies:
        bests = (next(iter(line.values())) for line in lines)
        fits = [abs(hit.start - hit.origin - b.start + b.origin) <= _NEAR for b in bests]
        if any(fits):
            lines[fits.index(True)].setdefault(hit.origin, hit)
        else:
            lines.append({hit.origin: hit})
    kept: list[Hit] = []
    for own in sorted(([*line.values()] for line in lines), key=len, reverse=True):
        start, end = min(hit.start for hit in own), max(hit.end for hit in own)
        if all(start > other.end + _NEAR or other.start > end + _NEAR for other in kept):
            kept.append(own[0]._replace(start=start, end=end))
    margins = [sketches.COPY - moment.distance for moment in kept]
    clear = [m for m, own in zip(kept, margins, strict=True) if own >= _REPEAT * margins[0]]
    return clear[:_MOST_MOMENTS]


def _least(values: np.ndarray, count: int) -> Int[np.ndarray, " _"]:
    """The places of the `count` least values. Of equal ones, the earliest are taken."""
    if len(values) <= count:
        return np.arange(len(values))
    within = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return within[np.argsort(values[within], kind="stable")[:count]]
