"""Kernels that fill a table (m, n) of squared distances. `bridge` says how XLA calls them.

Their sizes are (parts, n, d, m, within). A part sets 16 of the n matrices against `ROWS` of the m.
If the table is `within` one stack, a part may skip the rows that lie below the table's diagonal.
"""

import math
from typing import Any

import numba
import numpy as np

from spdjax._kernels.lanes import ROWS, WIDTH, eigen, triangular
from spdjax._kernels.lanes.packing import gather, load, scratch, square, starts
from spdjax._kernels.lanes.vectors import as_lanes, routine


def airm(buffers: Any, sizes: Any, part: int) -> None:
    """From L⁻¹ (m, d, d) and B (n, d, d), ‖log GGᵀ‖², where G is L⁻¹ times B's Cholesky factor."""
    x, n, d = buffers[1], sizes[1], sizes[2]
    group, first, last = _span(sizes, part)
    if first >= last:
        return
    whiteners, values = numba.carray(buffers[0], (last, d, d)), scratch(2, d, x)
    root, work, no_basis = as_lanes(load(x, n, d, group, True)), as_lanes(values), scratch(0, 0, x)
    g, a, eps = as_lanes(square(d, x)), as_lanes(square(d, x)), np.finfo(values.dtype).eps
    triangular.factorise(root, d)
    for row in range(first, last):
        for i in range(d):
            for k in range(i + 1):
                factor = whiteners[row, i, k]
                g[i, k] = root[k, k] * factor
                for j in range(k):
                    g[i, j] += root[k, j] * factor
            for j in range(i + 1):
                total = g[i, 0] * g[j, 0]
                for k in range(1, j + 1):
                    total += g[i, k] * g[j, k]
                a[i, j] = total
        eigen.solve(a, work[0], work[1], as_lanes(no_basis), eps)
        for lane in range(min(WIDTH, n - group * WIDTH)):
            buffers[2][row * n + group * WIDTH + lane] = _squared_logs(values[0, :, lane], eps)


@routine
def _squared_logs(values: np.ndarray, eps: float) -> float:
    total = largest = 0.0
    for value in values:
        largest = max(largest, value)
    for value in values:
        total += math.log(values.dtype.type(eps * largest) if value <= 0 else value) ** 2
    return total


def stein(buffers: Any, sizes: Any, part: int) -> None:
    """From A, B and the diagonals of their Cholesky factors, the Stein divergences."""
    x, n, d = buffers[2], sizes[1], sizes[2]
    group, first, last = _span(sizes, part)
    if first >= last:
        return
    a, a_pivots = numba.carray(buffers[0], (last, d, d)), numba.carray(buffers[1], (last, d))
    b, values = as_lanes(load(x, n, d, group, True)), scratch(2, d, x)
    middle, work = as_lanes(square(d, x)), as_lanes(values)
    gather(buffers[3], starts(group, n, d), 0, values[0])
    for row in range(first, last):
        for i in range(d):
            for j in range(i + 1):
                middle[i, j] = (b[i, j] + a[row, i, j]) * 0.5
        triangular.factorise(middle, d)
        for i in range(d):
            work[1, i] = middle[i, i] / a_pivots[row, i] * (middle[i, i] / work[0, i])
        for lane in range(min(WIDTH, n - group * WIDTH)):
            buffers[4][row * n + group * WIDTH + lane] = _log_product(values[1, :, lane])


@routine
def _log_product(values: np.ndarray) -> float:
    total, product = 0.0, 1.0
    for value in values:
        product *= value
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    total += math.log(product)
    return 0.0 if total < 0 else total


@routine
def _span(sizes: Any, part: int) -> tuple[int, int, int]:
    """A part's group of 16 columns, its first row, and the row after its last."""
    n, m, within = sizes[1], sizes[3], sizes[4]
    block, group = divmod(part, -(-n // WIDTH))
    return group, block * ROWS, min((block + 1) * ROWS, m, (group + 1) * WIDTH if within else m)
