"""Retrieval metrics, each the exact mean over all orders of tied items (He et al. 2018)."""

from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from spdjax.arguments import require_positive
from spdjax.metrics.ranking import Rankings, Relevance
from spdjax.metrics.ties import Ties, count_rows


class Score(float):
    """A mean over the queries that have a relevant item. `skipped` counts the others."""

    skipped: int = 0


def mean_average_precision(
    distances: Any,
    query_labels: ArrayLike | None = None,
    database_labels: ArrayLike | None = None,
    **relevance: Unpack[Relevance],
) -> Score:
    """The mean, over queries, of the mean precision at the rank of each relevant item."""

    def average_precision(ties: Ties) -> np.ndarray:
        sums = _precision_sum(ties.before, ties.hits_before(), ties.size, ties.hits, ties.size)
        return ties.total(sums) / ties.total(ties.hits)

    rankings = Rankings(distances, query_labels, database_labels, **relevance)
    return _mean(rankings.map_ties(average_precision), rankings)


def mean_average_precision_at(
    distances: Any,
    query_labels: ArrayLike | None = None,
    database_labels: ArrayLike | None = None,
    *,
    r: int,
    denominator: Literal["hits", "min", "relevant"],
    **relevance: Unpack[Relevance],
) -> Score:
    """mAP over the first `r` ranks.

    The `denominator` divides each query's sum of precisions. With `"hits"` it is the number of
    relevant items in those ranks, which is usual but rewards finding fewer. With `"relevant"` it is
    the number in the whole database, and with `"min"` the lesser of that and `r`.
    """
    require_positive(r=r)
    if denominator not in ("hits", "min", "relevant"):
        raise ValueError(f"denominator must be 'hits', 'min' or 'relevant', not {denominator!r}")

    def average_precision(ties: Ties) -> np.ndarray:
        if denominator == "hits":
            return _over_hits(ties, r)
        taken = np.clip(r - ties.before, 0, ties.size)
        sums = _precision_sum(ties.before, ties.hits_before(), ties.size, ties.hits, taken)
        limit = r if denominator == "min" else np.inf
        return ties.total(sums) / np.minimum(ties.total(ties.hits), limit)

    rankings = Rankings(distances, query_labels, database_labels, **relevance)
    return _mean(rankings.map_ties(average_precision, r), rankings)


def precision_at(
    distances: Any,
    query_labels: ArrayLike | None = None,
    database_labels: ArrayLike | None = None,
    *,
    k: int,
    **relevance: Unpack[Relevance],
) -> Score:
    """The relevant items in the first `k` ranks, divided by `k`."""
    require_positive(k=k)
    rankings = Rankings(distances, query_labels, database_labels, **relevance)
    return _mean(rankings.map_ties(lambda ties: _hits_at(ties, k) / k, k), rankings)


def recall_at(
    distances: Any,
    query_labels: ArrayLike | None = None,
    database_labels: ArrayLike | None = None,
    *,
    k: int,
    **relevance: Unpack[Relevance],
) -> Score:
    """The fraction of the relevant items that lie in the first `k` ranks."""
    require_positive(k=k)
    rankings = Rankings(distances, query_labels, database_labels, **relevance)
    recalls = rankings.map_ties(lambda ties: _hits_at(ties, k) / ties.total(ties.hits), k)
    return _mean(recalls, rankings)


def precision_within(
    distances: Any,
    query_labels: ArrayLike | None = None,
    database_labels: ArrayLike | None = None,
    *,
    radius: float,
    **relevance: Unpack[Relevance],
) -> Score:
    """The fraction of the items at `radius` or nearer that are relevant, or 0 if there are none."""
    if np.isnan(radius):
        raise ValueError("radius must be a number, not NaN")
    rankings = Rankings(distances, query_labels, database_labels, **relevance)

    def count(block: slice) -> np.ndarray:
        counts = np.zeros((3, block.stop - block.start))
        for tile, relevant, own in rankings.tiles(block):
            near = tile <= radius
            near[own] = relevant[own] = False
            counts += [count_rows(mask) for mask in (near & relevant, near, relevant)]
        return counts

    counts = np.hstack(rankings.map_blocks(count))
    hits, found, _ = counts[:, counts[2] > 0]
    return _mean(hits / np.maximum(found, 1), rankings)


def precision_recall_curve(
    distances: Any,
    query_labels: ArrayLike | None = None,
    database_labels: ArrayLike | None = None,
    *,
    points: int = 100,
    **relevance: Unpack[Relevance],
) -> tuple[np.ndarray, np.ndarray]:
    """`(precision, recall)`: the mean precision on reaching each of `points` levels of recall.

    Relevant items count as evenly spread among those they tie with.
    """
    require_positive(points=points)
    steps = np.arange(1, points + 1)

    def precisions(ties: Ties) -> np.ndarray:
        totals, running = ties.total(ties.hits)[:, None], np.cumsum(ties.hits)
        wanted = -(-totals * steps // points)
        group = np.searchsorted(running, wanted + totals.cumsum(0) - totals)
        fraction = (wanted - ties.hits_before()[group]) / ties.hits[group]
        return wanted / (ties.before[group] + fraction * ties.size[group])

    rankings = Rankings(distances, query_labels, database_labels, **relevance)
    return _nonempty(rankings.map_ties(precisions)).mean(0), steps / points


def _precision_sum(before: Any, hits_before: Any, size: Any, hits: Any, taken: Any) -> np.ndarray:
    """The expected sum of precisions at the hits among the first `taken` of `size` tied items."""
    from scipy.special import digamma

    slope = (hits - 1) / np.maximum(size - 1, 1)
    harmonic = digamma(before + taken + 1.0) - digamma(before + 1.0)  # needs float64
    return hits / size * (taken * slope + (hits_before + 1 - (before + 1) * slope) * harmonic)


def _over_hits(ties: Ties, r: int) -> np.ndarray:
    """The average precision of the hits in the first `r` ranks.

    If rank `r` cuts through a group of ties, the number of hits depends on the group's order. The
    result is then averaged over every possible number, weighted by its chance.
    """
    whole, earlier = ties.before + ties.size <= r, ties.hits_before()
    sums = ties.total(whole * _precision_sum(ties.before, earlier, ties.size, ties.hits, ties.size))
    scores = sums / np.maximum(ties.total(whole * ties.hits), 1)
    cut = np.flatnonzero(~whole & (ties.before < r))
    taken, others = r - ties.before[cut], (ties.size - ties.hits)[cut]
    fewest = np.maximum(taken - others, 0)
    counts = np.minimum(ties.hits[cut], taken) - fewest + 1

    # One entry for each number of hits that may be drawn from each cut group.
    owner, starts = np.repeat(np.arange(len(cut)), counts), counts.cumsum() - counts
    drawn = np.arange(len(owner)) + (fewest - starts)[owner]
    group, taken, others = cut[owner], taken[owner], others[owner]
    # The chances are hypergeometric, and each follows from the one before it by a ratio.
    gained = (ties.hits[group] - drawn + 1.0) * (taken - drawn + 1)
    logs = np.log(gained / np.maximum(drawn * (others - taken + drawn), 1)).cumsum()
    chances = np.exp(logs - np.maximum.reduceat(logs, starts)[owner])
    place = np.unique(ties.query, return_inverse=True)[1]
    totals = _precision_sum(ties.before[group], earlier[group], taken, drawn, taken)
    totals = (totals + sums[place[group]]) / np.maximum(earlier[group] + drawn, 1)
    scores[place[cut]] = np.add.reduceat(chances * totals, starts) / np.add.reduceat(
        chances, starts
    )
    return scores


def _hits_at(ties: Ties, k: int) -> np.ndarray:
    return ties.total(ties.hits * np.clip((k - ties.before) / ties.size, 0, 1))


def _mean(scores: np.ndarray, rankings: Rankings) -> Score:
    score = Score(_nonempty(scores).mean())
    score.skipped = rankings.queries - len(scores)
    return score


def _nonempty(scores: np.ndarray) -> np.ndarray:
    if not len(scores):
        raise ValueError("no query has a relevant item: check that both sides use the same labels")
    return scores
