"""The functions that XLA calls: see `bridge`. Their sizes are (parts, n, d), for n matrices d × d.

A part is 16 of the matrices.
"""

from typing import Any

import numpy as np

from spdjax.linalg.lanes import WIDTH, eigen, triangular
from spdjax.linalg.lanes.packing import gather, lower, scatter, scratch, starts, store_lower
from spdjax.linalg.lanes.vectors import as_lanes


def eigh(buffers: Any, sizes: Any, part: int) -> None:
    """X to the ascending eigenvalues of (X + Xᵀ)/2, and its eigenvectors as rows."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    packed, vectors, values = scratch(d, d, x), scratch(d, d, x), scratch(2, d, x)
    a, work, rows = as_lanes(packed), as_lanes(values), starts(part, n, d * d)
    gather(x, rows, 0, packed.reshape(-1, WIDTH))
    for i in range(d):
        for j in range(i):
            a[i, j] = a[i, j] * 0.5 + a[j, i] * 0.5
    eigen.solve(a, work[0], work[1], as_lanes(vectors), np.finfo(values.dtype).eps)
    eigen.rank(work[0], work[1])
    for i in range(d):
        for lane in range(WIDTH):
            rank = values[1, i, lane]
            row = min(part * WIDTH + lane, n - 1) * d + (int(rank) if rank >= 0 else i)
            buffers[1][row], rows[lane] = values[0, i, lane], row * d
        scatter(vectors[i], buffers[2], rows, 0)


def tridiagonal(buffers: Any, sizes: Any, part: int) -> None:
    """X to the diagonal (n, d) and the subdiagonal (n, d − 1) of a similar tridiagonal matrix."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    values = scratch(2, d, x)
    a, work = as_lanes(lower(x, n, d, part, 1)), as_lanes(values)
    size = eigen.tridiagonalise(a, work[0], work[1])
    for i in range(d):
        work[0, i], work[1, i] = eigen.unscaled(work[0, i], size), eigen.unscaled(work[1, i], size)
    scatter(values[0], buffers[1], starts(part, n, d), 0)
    scatter(values[1, :-1], buffers[2], starts(part, n, d - 1), 0)


def cholesky(buffers: Any, sizes: Any, part: int) -> None:
    """X to L, or to NaN if X is not definite."""
    n, d = sizes[1], sizes[2]
    packed = lower(buffers[0], n, d, part, triangular.BLOCK)
    a = as_lanes(packed)
    triangular.factorise(a, d)
    store_lower(packed, a[d - 1, d - 1] * 0, buffers[1], n, d, part)


def last_pivot(buffers: Any, sizes: Any, part: int) -> None:
    """X and shifts (n,) to the last entry (n,) of the L of X − shift·I."""
    n, d = sizes[1], sizes[2]
    packed, shift = lower(buffers[0], n, d, part, triangular.BLOCK), scratch(1, 1, buffers[0])
    a, places = as_lanes(packed), starts(part, n, 1)
    gather(buffers[1], places, 0, shift[0])
    for i in range(d):
        a[i, i] -= as_lanes(shift)[0, 0]
    triangular.factorise(a, d)
    scatter(packed[d - 1, d - 1 : d], buffers[2], places, 0)


def inverse(buffers: Any, sizes: Any, part: int) -> None:
    """L to its inverse."""
    n, d = sizes[1], sizes[2]
    packed = lower(buffers[0], n, d, part, 1)
    a = as_lanes(packed)
    triangular.invert(a)
    store_lower(packed, a[0, 0] * 0, buffers[1], n, d, part)
