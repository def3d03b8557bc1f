import numpy as np
import pytest

from spdjax import metrics


@pytest.mark.parametrize("dtype", [int, float, str, object])
def test_accuracy_of_any_labels(dtype):
    assert metrics.accuracy(np.array([1, 2, 3, 3], dtype), np.array([1, 2, 3, 4], dtype)) == 0.75


def test_accuracy_does_not_broadcast_or_compare_unlike_labels():
    with pytest.raises(ValueError, match=r"\(2, 1\) and \(2,\)"):
        metrics.accuracy([[1], [2]], [1, 2])
    with pytest.raises(TypeError, match="can never be equal"):
        metrics.accuracy(["1", "2"], [1, 2])


def test_neighbor_recall_ignores_order_and_padding():
    assert metrics.neighbor_recall([[3, 1, -1], [5, 6, 7]], [[1, 2], [7, -1]]) == 0.75
    assert metrics.neighbor_recall(np.array([["a", -1]], object), [["a", "b"]]) == 0.5
    assert metrics.neighbor_recall([[2, 2], [0, 0]], [[2, 2, -5], [-1, -1, -1]]) == 0.5
    with pytest.raises(ValueError, match="one row for each query"):
        metrics.neighbor_recall([[1]], [[1], [2]])
