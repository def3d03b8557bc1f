import functools
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from spdjax import metrics
from spdjax.metrics import ranking


def precision_sum(hits):
    return (hits * hits.cumsum() / np.arange(1, len(hits) + 1)).sum()


def at_three(denominator):
    return functools.partial(metrics.mean_average_precision_at, r=3, denominator=denominator)


# Each metric, and its plain formula for one order of the items.
FORMULAS = {
    "map": (metrics.mean_average_precision, lambda h: precision_sum(h) / h.sum()),
    "hits": (at_three("hits"), lambda h: precision_sum(h[:3]) / max(h[:3].sum(), 1)),
    "min": (at_three("min"), lambda h: precision_sum(h[:3]) / min(h.sum(), 3)),
    "relevant": (at_three("relevant"), lambda h: precision_sum(h[:3]) / h.sum()),
    "precision": (functools.partial(metrics.precision_at, k=2), lambda h: h[:2].mean()),
    "recall": (functools.partial(metrics.recall_at, k=4), lambda h: h[:4].sum() / h.sum()),
}
EVERY = [metric for metric, _ in FORMULAS.values()] + [
    functools.partial(metrics.precision_within, radius=1),
    lambda *args, **options: metrics.precision_recall_curve(*args, points=4, **options)[0],
]


def orders(distances, relevant):
    groups = [itertools.permutations(relevant[distances == x]) for x in np.unique(distances)]
    return (np.concatenate(order) for order in itertools.product(*groups))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("name", FORMULAS)
def test_each_metric_is_the_mean_over_all_tie_orders(rng, name, dtype):
    metric, formula = FORMULAS[name]
    distances, labels = rng.integers(0, 3, (12, 7)).astype(dtype), np.array([0, 1, 0, 0, 1, 2, 0])
    queries = np.arange(12) % 3
    expected = [
        np.mean([formula(hits) for hits in orders(row, labels == label)])
        for row, label in zip(distances, queries, strict=True)
    ]
    assert metric(distances, queries, labels) == pytest.approx(np.mean(expected), abs=1e-12)


def test_worked_examples():
    average_precision = metrics.mean_average_precision
    assert average_precision([[0] * 4], ["a"], list("aabb")) == pytest.approx(49 / 72)
    tied = jnp.array([[0, 1, 1, 1, 2]])
    assert average_precision(tied, [1], [1, 0, 1, 0, 1]) == pytest.approx(209 / 270)
    ranked = np.arange(7)[None], [1], [1, 0, 0, 1, 1, 1, 1]
    scores = [at_three(denominator)(*ranked) for denominator in ("hits", "min", "relevant")]
    assert scores == pytest.approx([1, 1 / 3, 1 / 5])


def test_map_without_ties_matches_scikit_learn(rng):
    distances, labels = rng.normal(size=(5, 200)), rng.integers(5, size=200)
    expected = np.mean([average_precision_score(labels == q, -distances[q]) for q in range(5)])
    assert metrics.mean_average_precision(distances, range(5), labels) == pytest.approx(expected)


def test_a_million_ties_keep_their_precision():
    n, labels = 10**6, np.arange(10**6) % 100 == 0
    expected = np.mean((1 + np.arange(n) * (n / 100 - 1) / (n - 1)) / np.arange(1, n + 1))
    score = metrics.mean_average_precision(np.zeros((1, n), np.uint8), [True], labels)
    assert score == pytest.approx(expected, rel=1e-9)


def test_precision_within_a_radius_is_zero_where_it_is_empty():
    distances = [[0, 2, 2, 3], [5, 5, 5, 5]]
    score = metrics.precision_within(distances, [1, 1], [1, 0, 1, 1], radius=2)
    assert score == pytest.approx((2 / 3 + 0) / 2)


def test_precision_recall_curve():
    distances = [[0, 1, 2, 3], [7, 7, 7, 7]]
    precision, recall = metrics.precision_recall_curve(distances, [1, 1], [0, 1, 1, 0], points=2)
    np.testing.assert_allclose(recall, [0.5, 1])
    np.testing.assert_allclose(precision, [(1 / 2 + 1 / 2) / 2, (2 / 3 + 1 / 2) / 2])


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize("metric", EVERY)
def test_tiles_leave_one_out_and_forms_of_relevance_agree(rng, monkeypatch, metric, dtype):
    distances, labels = rng.integers(0, 4, (40, 40)).astype(dtype), np.arange(40) % 5
    alone = [
        metric(np.delete(distances[[q]], q, 1), labels[[q]], np.delete(labels, q))
        for q in range(40)
    ]
    monkeypatch.setattr(ranking, "TILE", 112)
    neighbors = [[*np.flatnonzero(labels == label), -1] for label in labels]
    for score in [
        metric(distances, labels, labels, leave_one_out=True),
        metric(distances, np.eye(5)[labels], np.eye(5, dtype=bool)[labels], leave_one_out=True),
        metric(distances, neighbors=neighbors, leave_one_out=True),
    ]:
        np.testing.assert_allclose(score, np.mean(alone, axis=0))


@pytest.mark.parametrize("levels", [3, 40, 2000])
def test_the_first_ranks_of_long_rows_are_alike_sorted_and_counted(rng, levels):
    distances, labels = rng.integers(levels, size=(9, 500)), rng.integers(3, size=500)
    for metric in (
        functools.partial(metrics.precision_at, k=7),
        functools.partial(metrics.recall_at, k=7),
        functools.partial(metrics.mean_average_precision_at, r=7, denominator="hits"),
        functools.partial(metrics.mean_average_precision_at, r=7, denominator="relevant"),
    ):
        counted = metric(distances, labels[:9], labels)
        assert metric(distances / 2, labels[:9], labels) == pytest.approx(counted)


def test_one_shared_label_of_several_is_enough():
    labels = [[0, 0, 1], [0, 1, 1], [1, 0, 0]]
    score = metrics.mean_average_precision([[0, 1, 2]], [[1, 1, 0]], labels)
    assert score == pytest.approx((1 / 2 + 2 / 3) / 2)


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize("metric", EVERY[:-1])
def test_queries_with_nothing_relevant_are_counted_apart(monkeypatch, metric, dtype):
    monkeypatch.setattr(ranking, "TILE", 64)
    distances = np.tile(np.arange(4, dtype=dtype), (21, 1))
    score = metric(distances, ["z"] * 20 + ["a"], list("abab"))
    assert (score, score.skipped) == (metric(distances[:1], ["a"], list("abab")), 20)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_the_matrix_is_read_a_tile_at_a_time(monkeypatch, dtype):
    class Watched:
        shape, largest = (50, 300), 0

        def __getitem__(self, tile):
            values = np.zeros(self.shape, dtype)[tile]
            self.largest = max(self.largest, values.size)
            return values

    monkeypatch.setattr(ranking, "TILE", 200)
    matrix = Watched()
    assert metrics.mean_average_precision(matrix, [1] * 50, [1] * 300) == pytest.approx(1)
    assert matrix.largest <= 200


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[0, np.nan]], [1], [1, 1]), {}, "query 0 to item 1 is NaN"),
        (([[0, 1]], [1], [1, 1, 1]), {}, r"shapes \(1,\) and \(3,\)"),
        (([0, 1], [1], [1, 1]), {}, "matrix"),
        (([[0, 1]], [1], [2, 2]), {}, "no query has a relevant item"),
        (([[0, 1]], [1], [1, 1]), {"leave_one_out": True}, "square"),
        (([[0, 1]], [[3, 4]], [[3, 4], [5, 6]]), {}, "0 and 1"),
        (([[0, 1]],), {"neighbors": [[2]]}, "item 2 of a database of 2"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.mean_average_precision(*arguments, **options)


def test_values_that_cannot_be_ranked_or_matched_are_refused():
    distances, labels = np.eye(2), [0, 1]
    with pytest.raises(TypeError, match="Cannot cast"):
        metrics.mean_average_precision(distances.astype(str), labels, labels)
    for missing in ([0, np.nan], np.array(["a", np.nan], object)):
        with pytest.raises(ValueError, match="labels are NaN"):
            metrics.mean_average_precision(distances, missing, missing)
    with pytest.raises(ValueError, match="radius must be a number"):
        metrics.precision_within(distances, labels, labels, radius=np.nan)
    with pytest.raises(TypeError, match="can never be equal"):
        metrics.neighbor_recall([[1]], [["1"]])
