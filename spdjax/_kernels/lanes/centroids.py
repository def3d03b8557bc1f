"""A kernel that finds nearest centroids, with one row in each lane: see `bridge`."""

from typing import Any

import numpy as np

from spdjax._kernels.lanes import WIDTH
from spdjax._kernels.lanes.packing import gather, scratch, starts
from spdjax._kernels.lanes.vectors import any_lane, as_lanes, plus, routine, where

# A squared distance below this fraction of the row's squared norm may be mostly rounding error.
DOUBTFUL = 2.0**-14
# A row with two such distances is checked by differences. Its first choice stands unless another
# centroid is clearly nearer, so that the check never changes the code of a near tie.
HEAD_START = 0.95


def nearest(buffers: Any, sizes: Any, part: int) -> None:
    """For each row and block, write the index of the w with the least (x, 1)·w. A part is 32 rows.

    The rows x are (n, blocks, width), and w is (blocks, count, width + 1) with 4 dividing `count`.
    With w = (−2c, ‖c‖²), that is the nearest centroid c.
    """
    x, weights, places = buffers[0], buffers[1], buffers[2]
    n, blocks, width, count = sizes[1], sizes[2], sizes[3], sizes[4]
    packed, found = scratch(2, width, x), scratch(1, 2, x)[0]
    rows, step = as_lanes(packed), width + 1
    upper, lower = starts(2 * part, n, blocks), starts(2 * part + 1, n, blocks)
    firsts = upper * width, lower * width
    for block in range(blocks):
        for half in range(2):
            gather(x, firsts[half], block * width, packed[half])
        zero = rows[0, 0] * 0
        above = below = zero + np.inf, zero + np.inf, zero
        for cell in range(0, count, 4):
            at = (block * count + cell) * step
            a = b = _add((zero, zero, zero, zero), zero + 1, weights, at + width, step)
            for i in range(width):
                a = _add(a, rows[0, i], weights, at + i, step)
                b = _add(b, rows[1, i], weights, at + i, step)
            above, below = _least(above, a, cell), _least(below, b, cell)
        as_lanes(found)[0] = _confirmed(above, rows[0], weights, block * count * step, count)
        as_lanes(found)[1] = _confirmed(below, rows[1], weights, block * count * step, count)
        for lane in range(WIDTH):
            places[upper[lane] + block], places[lower[lane] + block] = found[:, lane]


@routine
def _confirmed(best: Any, row: Any, weights: Any, first: int, count: int) -> Any:
    """The place in `best`. Where too many digits have cancelled, differences find it again."""
    _, runner_up, place = best
    norm = zero = row[0] * 0
    for i in range(len(row)):
        norm = norm + row[i] * row[i]
    doubtful = norm * DOUBTFUL > norm + runner_up
    if not any_lane(doubtful):
        return place
    least, nearest = zero + np.inf, place
    for cell in range(count):
        at, square = first + cell * (len(row) + 1), zero
        for i in range(len(row)):
            twice = row[i] + row[i] + weights[at + i]
            square = square + twice * twice
        square = where(place - cell, square, square * HEAD_START)
        better = least > square
        least, nearest = where(better, square, least), where(better, zero + cell, nearest)
    return where(doubtful, nearest, place)


@routine
def _add(sums: Any, x: Any, weights: Any, at: int, step: int) -> Any:
    """Four sums, each plus `x` times its own weight."""
    four = weights[at], weights[at + step], weights[at + 2 * step], weights[at + 3 * step]
    return plus(sums, x, four)


@routine
def _least(best: Any, scores: Any, first: int) -> Any:
    """The two least scores so far and the place of the least, after four more from `first` on."""
    least, runner_up, place = best
    for k in range(4):
        better = least > scores[k]
        loser = where(better, least, scores[k])
        runner_up = where(runner_up > loser, loser, runner_up)
        least, place = where(better, scores[k], least), where(better, better * (first + k), place)
    return least, runner_up, place
