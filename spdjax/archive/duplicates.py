"""Group the sets that are copies of one another.

A few passages of each set are looked up among the others, so memory grows only with the archive.
Two sets are linked if one holds most of the other, and is not many times as long.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from spdjax.archive.catalogue import Catalogue
from spdjax.archive.matching import Hit, Matcher, passages
from spdjax.archive.searching import Match, as_match
from spdjax.progress import track
from spdjax.search import Index
from spdjax.threads import slices

_PROBES = 5  # passages of each set
_NEIGHBOURS = 16  # windows of other sets that are checked for each passage
_BATCH = 64  # sets
_LEAST_FRACTION = 0.3  # of the longer set's length, or a compilation would join all that it quotes


def groups(catalogue: Catalogue, progress: bool) -> list[list[Match]]:
    """The groups, each with its longest set first. All sets must have long codes."""
    from scipy.sparse import coo_array, csgraph

    if not len(catalogue):
        return []
    matcher = Matcher(catalogue)
    links = np.array([*_links(matcher, progress)], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), links.T), shape=(len(catalogue),) * 2)
    _, components = csgraph.connected_components(graph, directed=False)
    members: dict[int, list[Hit]] = {}
    for number in np.unique(links).tolist():
        whole = Hit(0, number, 0, 0, *_span(matcher, number))
        members.setdefault(components[number], []).append(whole)
    return [
        [
            as_match(hit, catalogue)
            for hit in sorted(hits, key=lambda hit: -_length((hit.start, hit.end)))
        ]
        for hits in members.values()
    ]


def _links(matcher: Matcher, progress: bool) -> Iterator[tuple[int, int]]:
    catalogue = matcher.catalogue
    codes = matcher.short_codes if catalogue.scanner else None
    index = None if codes is None else Index.from_codes(codes)
    for batch in track(slices(len(catalogue), _BATCH), "Comparing", progress):
        probes = [(n, rows) for n in range(batch.start, batch.stop) for rows in _probes(matcher, n)]
        middles = np.array([rows[len(rows) // 2] for _, rows in probes])
        nearest = _nearest(matcher, index, middles, _NEIGHBOURS + int(matcher.counts[batch].max()))
        tries, finds = Counter(number for number, _ in probes), Counter[tuple[int, int]]()
        for (number, rows), near in zip(probes, nearest, strict=True):
            near = near[(near >= 0) & (matcher.sets_of(near) != number)][:_NEIGHBOURS]
            if len(near):
                passage, codes = catalogue.windows(matcher.keys[rows]), matcher.model_codes[rows]
                around = matcher.around(near, len(rows))
                hits = matcher.hits(passage, codes, around, len(near), copies_only=True)
                finds.update({(number, hit.set) for hit in hits})
        for (number, other), count in finds.items():
            shorter, longer = sorted(_length(_span(matcher, n)) for n in (number, other))
            if 2 * count > tries[number] and shorter >= _LEAST_FRACTION * longer:
                yield number, other


def _probes(matcher: Matcher, number: int) -> list[Int[np.ndarray, " windows"]]:
    """The rows of a few evenly spread passages of a set."""
    own = passages(matcher.counts[number])
    count = min(len(own), _PROBES)
    return [
        matcher.offsets[number] + own[(2 * i + 1) * len(own) // (2 * count)] for i in range(count)
    ]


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
