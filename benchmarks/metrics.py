"""The metrics on synthetic rankings. Ours average over the orders of ties; the peers take one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from faiss.contrib.evaluation import knn_intersection_measure
from sklearn.metrics import accuracy_score

from benchmarks.timing import Options, Row, compare
from spdjax import Index, codes, metrics

QUERIES, ITEMS, CLASSES, RANK, RADIUS = 1399, 3268, 15, 100, 27


def rows(options: Options) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=QUERIES + ITEMS)
    x = rng.normal(size=(CLASSES, 64))[labels] + 3 * rng.normal(size=(len(labels), 64))
    queries, index = codes.from_signs(x[:QUERIES]), Index.from_codes(codes.from_signs(x[QUERIES:]))
    sides = labels[:QUERIES], labels[QUERIES:]
    matrices = {
        "Hamming": np.asarray(index.distances(queries)).astype(np.uint8),  # NumPy's radix sort
        "float": (-x[:QUERIES] @ x[QUERIES:].T).astype(np.float32),
    }
    cases = [("Hamming", name) for name in RETRIEVAL]
    cases += [("float", "mean_average_precision"), ("float", "precision_at")]
    for kind, name in cases[:1] if options.quick else cases:
        (keywords, plain), ranking = RETRIEVAL[name], (matrices[kind], *sides)
        ours = partial(getattr(metrics, name), *ranking, **keywords)
        work = f"`{name}`, {QUERIES:,} × {ITEMS:,} synthetic {kind} distances"
        yield compare(work, ours, {"NumPy": partial(plain, *ranking)}, _close)
    if options.quick:
        return
    found, true = (index.search(each, RANK)[1] for each in (queries, queries ^ np.uint8(1)))
    yield compare(
        f"`neighbor_recall`, {QUERIES:,} × {RANK} synthetic ids",
        partial(metrics.neighbor_recall, found, true),
        {"Faiss": partial(knn_intersection_measure, found, true)},
        _close,
    )
    answers = rng.integers(CLASSES, size=(2, 4097))
    ours, peers = partial(metrics.accuracy, *answers), partial(accuracy_score, *answers)
    yield compare("`accuracy`, 4,097 random labels", ours, {"scikit-learn": peers}, _close)


def _hits(distances: Any, queries: Any, items: Any, *, k: int | None = None) -> np.ndarray:
    """Which of the first `k` ranks are relevant, by the fastest sort for the dtype."""
    if distances.dtype == np.uint8:
        order = distances.argsort(kind="stable")[:, :k]
    elif k is None:
        order = distances.argsort()
    else:
        order = distances.argpartition(k)[:, :k]  # which only `precision_at` may use
    return items[order] == queries[:, None]


def _average_precision(*ranking: Any, k: int | None = None) -> float:
    hits = _hits(*ranking, k=k)
    precisions = hits.cumsum(1) / np.arange(1, hits.shape[1] + 1)
    return np.mean((precisions * hits).sum(1) / np.maximum(hits.sum(1), 1))


def _recall(distances: Any, queries: Any, items: Any) -> float:
    return np.mean(_hits(distances, queries, items, k=RANK).sum(1) / np.bincount(items)[queries])


def _within(distances: Any, queries: Any, items: Any) -> float:
    near = distances <= RADIUS
    return np.mean((near & (queries[:, None] == items)).sum(1) / np.maximum(near.sum(1), 1))


def _curve(*ranking: Any) -> tuple[np.ndarray, np.ndarray]:
    steps, total = np.arange(1, 101), np.zeros(100)
    for ranks in map(np.flatnonzero, _hits(*ranking)):
        wanted = -(-len(ranks) * steps // 100)
        total += wanted / (ranks[wanted - 1] + 1)
    return total / QUERIES, steps / 100


def _close(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(np.mean(ours), np.mean(theirs), atol=0.005)


RETRIEVAL: dict[str, tuple[dict[str, Any], Callable[..., Any]]] = {
    "mean_average_precision": ({}, _average_precision),
    "mean_average_precision_at": (
        {"r": RANK, "denominator": "hits"},
        partial(_average_precision, k=RANK),
    ),
    "precision_at": ({"k": RANK}, lambda *ranking: _hits(*ranking, k=RANK).mean()),
    "recall_at": ({"k": RANK}, _recall),
    "precision_within": ({"radius": RADIUS}, _within),
    "precision_recall_curve": ({}, _curve),
}
