"""Group the sets that are copies of one another.

A few passages of each set are looked up among the others, so memory grows only with the archive.
Two sets are linked if one holds most of the other, and is not many times as long. The codes
suggest the links, and the files confirm them.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from spdjax.archive.catalogue import Catalogue
from spdjax.archive.confirming import Found, confirmed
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


Suspects = dict[int, tuple[Found, list[Found]]]  # by its number, a whole set and what it may copy


def suspects(catalogue: Catalogue, progress: bool) -> Suspects:
    """The sets that are linked by their codes, which must all have long ones."""
    if not len(catalogue):
        return {}
    matcher, linked = Matcher(catalogue), defaultdict(list)
    for number, hit in _links(matcher, progress):
        linked[number].append(hit)
        linked.setdefault(hit.set, [])
    return {
        number: (
            Found.of(Hit(0, number, 0, 0, *_span(matcher, number)), catalogue),
            [Found.of(hit, catalogue) for hit in sorted(hits)],
        )
        for number, hits in sorted(linked.items())
    }


def groups(suspects: Suspects, note: Note | None, progress: bool) -> list[list[Match]]:
    """The groups of confirmed copies, each with its longest set first."""
    from scipy.cluster.hierarchy import DisjointSet

    numbers, joined = list(suspects), DisjointSet(suspects)
    for some in track(slices(len(numbers), _WATCHED), "Watching", progress and bool(numbers)):
        searches = [
            (suspects[n][0].path, [f for f in suspects[n][1] if not joined.connected(n, f.hit.set)])
            for n in numbers[some]
        ]
        for number, found in zip(numbers[some], confirmed(searches, note), strict=True):
            for each in (each for each in found if each.hit.copy):
                joined.merge(number, each.hit.set)
    wholes = ([suspects[n][0] for n in sorted(group)] for group in joined.subsets())
    return [
        [*map(as_match, sorted(group, key=lambda each: -_length((each.hit.start, each.hit.end))))]
        for group in wholes
        if len(group) > 1
    ]


def _links(matcher: Matcher, progress: bool) -> Iterator[tuple[int, Hit]]:
    """Each set's number, with a hit in another set that seems to hold most of it."""
    catalogue = matcher.catalogue
    codes = matcher.short_codes if catalogue.scanner else None
    index = None if codes is None else Index.from_codes(codes)
    for batch in track(slices(len(catalogue), _BATCH), "Comparing", progress):
        probes = {n: _probes(matcher, n) for n in range(batch.start, batch.stop)}
        middles = np.array([rows[len(rows) // 2] for own in probes.values() for _, rows in own])
        count = _NEIGHBOURS + int(matcher.counts[batch].max())
        nearest = iter(_nearest(matcher, index, middles, count))
        for number, own in probes.items():
            votes: dict[int, float] = defaultdict(float)
            liveliest: dict[int, Hit] = {}
            for weight, rows in own:
                for other, hit in _copies(matcher, number, rows, next(nearest)).items():
                    votes[other] += weight
                    liveliest.setdefault(other, hit)
            for other, hit in liveliest.items():
                shorter, longer = sorted(_length(_span(matcher, n)) for n in (number, other))
                if votes[other] > 0.5 and shorter >= _LEAST_FRACTION * longer:
                    yield number, hit


def _probes(matcher: Matcher, number: int) -> list[tuple[float, Int[np.ndarray, " windows"]]]:
    """The weight and the rows of the passage that moves most in each part of a set, in that order.

    What moves weighs more, since all the recordings of one camera agree while nothing happens.
    """
    rows = np.arange(*matcher.offsets[number : number + 2])
    motion, own = matcher.catalogue.windows(matcher.keys[rows])["motion"], passages(len(rows))
    weights = np.array([motion[passage].mean() + _STILL_WEIGHT for passage in own])
    parts = np.array_split(np.arange(len(own)), min(len(own), _PROBES))
    from_middle = (np.roll(part, -(len(part) // 2)) for part in parts)  # the middle wins a tie
    chosen = sorted(
        (part[weights[part].argmax()] for part in from_middle), key=lambda n: -weights[n]
    )
    return [(weights[n] / weights[chosen].sum(), rows[own[n]]) for n in chosen]


def _copies(matcher: Matcher, number: int, rows: np.ndarray, near: np.ndarray) -> dict[int, Hit]:
    """The best hit of a set's passage in each other set, among the windows `near` it."""
    near = near[(near >= 0) & (matcher.sets_of(near) != number)][:_NEIGHBOURS]
    if not len(near):
        return {}
    passage, codes = matcher.catalogue.windows(matcher.keys[rows]), matcher.model_codes[rows]
    hits = matcher.hits(passage, codes, matcher.around(near, len(rows)), len(near), True)
    return {hit.set: hit for hit in reversed(hits)}


def _nearest(matcher: Matcher, index: Index | None, rows: np.ndarray, k: int) -> np.ndarray:
    """The windows nearest to those at `rows`, by short codes or, with none, by long ones."""
    if index is not None:
        return index.search(index.codes[rows], k)[1]
    candidates = matcher.candidates(np.arange(len(matcher.keys)))
    return np.argsort(-candidates.likeness(candidates.long_codes[rows]), kind="stable")[:, :k]


def _span(matcher: Matcher, number: int) -> tuple[float, float]:
    rows = matcher.offsets[[number, number + 1]] - [0, 1]
    first, last = matcher.catalogue.windows(matcher.keys[rows])
    return float(first["start"]), float(last["end"])


def _length(span: tuple[float, ...]) -> float:
    """Seconds, or 0 for pictures, which are then never grouped with a video."""
    return float(np.nan_to_num(span[1] - span[0]))
