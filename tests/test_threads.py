import time

import pytest

from spdjax.threads import parallel_map, slices


def test_slices_cover_the_range():
    assert slices(8, 3, start=1) == [slice(1, 4), slice(4, 7), slice(7, 8)]


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order_in_nested_calls(threads):
    def row(i):
        return parallel_map(lambda j: i * j, range(3), threads)

    assert parallel_map(row, range(50), threads) == [[0, i, 2 * i] for i in range(50)]


def test_the_earliest_error_is_raised_and_stops_the_rest():
    started = []

    def fail(i):
        started.append(i)
        time.sleep(0.05 * (i == 0))
        raise ValueError(f"task {i}")

    with pytest.raises(ValueError, match="task 0"):
        parallel_map(fail, range(100), 2)
    assert len(started) <= 2
