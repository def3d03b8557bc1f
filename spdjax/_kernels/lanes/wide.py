"""The eigendecomposition of one wide matrix in single precision, with the lanes along its rows.

It takes LAPACK's three steps: a reduction to a tridiagonal matrix, that matrix's eigenvectors, and
the way back. But it stays on one core, and each pass over the matrix does several jobs at once.
"""

import math
from typing import Any

import numba
import numpy as np

from spdjax._kernels.lanes import WIDTH, merging
from spdjax._kernels.lanes.packing import aligned
from spdjax._kernels.lanes.vectors import PANEL, as_lanes, as_panel, routine, total

_TINY = 1e-15  # Smaller values count as zero, in a matrix whose largest entry is about 2³⁰.


def eigh(buffers: Any, sizes: Any, part: int) -> None:
    """From X, the eigenvalues of (X + Xᵀ)/2 in no order, and its eigenvectors as rows."""
    n, d = sizes[1], sizes[2]
    x, values = numba.carray(buffers[0], (n, d, d))[part], numba.carray(buffers[1], (n, d))[part]
    rows = numba.carray(buffers[2], (n, d, d))[part]
    a, basis, panel = _square(d), _square(d), aligned(d + 4, PANEL)
    main, off = np.zeros(d), np.zeros(d)
    scale = _load(x, a)
    if math.isnan(scale):
        values[:], rows[:] = np.nan, np.nan
        return
    _tridiagonalise(a, main, off)
    merging.solve(main, off, basis)
    for first in range(0, d, PANEL):  # A panel of eigenvectors stays in the core's cache.
        count = min(PANEL, d - first)
        panel[:] = 0
        for i in range(d):
            for j in range(count):
                panel[i, j] = basis[i, first + j]
        _reflect(a, panel, d)
        for j in range(count):
            values[first + j] = main[first + j] / scale
            for i in range(d):
                rows[first + j, i] = panel[i, j]


@routine
def _square(d: int) -> np.ndarray:
    """Room for a matrix and a margin. An odd stride spreads a column over the cache."""
    return aligned(d + 4, (-(-(d + 2) // WIDTH) | 1) * WIDTH)


@routine
def _load(x: np.ndarray, a: np.ndarray) -> float:
    """Put a multiple of the symmetric part of X in `a`. Return the factor, or NaN if X has any.

    Only the lower triangle is filled, up to the end of each row's last vector.
    """
    d, size, flaw = len(x), 0.0, 0.0
    for i in range(d):
        for j in range(d):
            size, flaw = max(size, abs(x[i, j])), flaw + x[i, j] * 0
    scale = 2.0 ** (30 - math.frexp(size)[1]) + flaw
    a[:] = 0
    for first in range(0, d, WIDTH):
        last = min(first + WIDTH, d)
        for j in range(last):
            for i in range(first, last):
                a[i, j] = x[i, j] * (scale / 2) + x[j, i] * (scale / 2)
    return scale


@routine
def _tridiagonalise(a: np.ndarray, main: np.ndarray, off: np.ndarray) -> None:
    """Reduce the matrix from its last row up. Row k keeps the v of its reflection I − vvᵀ.

    A reflection turns A into A − uwᵀ − wuᵀ. That update waits for the pass that multiplies A by
    the next v, which gives y.
    """
    room = aligned(4, a.shape[1])
    room[:] = 0
    u, w, v, y = room[0], room[1], room[2], room[3]
    lanes, work = as_lanes(a.reshape(len(a), -1, WIDTH)), as_lanes(room.reshape(4, -1, WIDTH))
    for k in range(len(main) - 1, -1, -1):
        for j in range(k // WIDTH + 1):
            work[2, j] = lanes[k, j] - work[0, j] * w[k] - work[1, j] * u[k]
            work[3, j] = work[0, j] * 0
        main[k], v[k] = v[k], 0
        if k == 1:  # A reflection of one entry would only change its sign.
            off[0], v[0] = v[0], 0
        energy = 0.0
        for j in range(k + 1, min(k + WIDTH, len(v))):
            v[j] = 0
        for j in range(k):
            energy += np.float64(v[j]) * v[j]
        norm = math.copysign(math.sqrt(energy), v[k - 1])
        if k > 1:
            off[k - 1], v[k - 1] = -norm, v[k - 1] + norm
        factor = 1 / math.sqrt(norm * v[k - 1]) if energy > _TINY**2 else 0.0
        for j in range(k):
            v[j] *= factor
        for i in range(0, k, 2):  # Two rows at once halve the loads of the four vectors.
            u0, w0, v0, u1, w1, v1 = u[i], w[i], v[i], u[i + 1], w[i + 1], v[i + 1]
            sum0 = sum1 = work[2, 0] * 0
            for j in range(i // WIDTH + 1):
                lanes[i, j] = a0 = lanes[i, j] - work[0, j] * w0 - work[1, j] * u0
                lanes[i + 1, j] = a1 = lanes[i + 1, j] - work[0, j] * w1 - work[1, j] * u1
                sum0, sum1 = sum0 + a0 * work[2, j], sum1 + a1 * work[2, j]
                if j < i // WIDTH:  # These entries stand for their mirror images too.
                    work[3, j] = work[3, j] + a0 * v0 + a1 * v1
            y[i], y[i + 1] = total(sum0), total(sum1)
        half = 0.0
        for j in range(k):
            half += y[j] * v[j]
        for j in range(k + 1):
            u[j], w[j] = v[j], y[j] - half / 2 * v[j]
        for j in range(min(k + WIDTH, len(v))):
            a[k, j] = v[j]


@routine
def _reflect(a: np.ndarray, panel: np.ndarray, d: int) -> None:
    """Apply the reflections in the rows of `a` to the panel.

    Each pass applies two of them, and finds the panel's products with the next two.
    """
    rows = as_panel(panel)
    first = second = zero = rows[0] * 0
    for k in range(0, d, 2):
        next_first = next_second = zero
        overlap = np.float32(0)
        for i in range(k + 3):
            rows[i] = row = rows[i] - first * a[k, i] - second * a[k + 1, i]
            next_first += row * a[k + 2, i]
            next_second += row * a[k + 3, i]
            overlap += a[k + 2, i] * a[k + 3, i]
        first, second = next_first, next_second - next_first * overlap
