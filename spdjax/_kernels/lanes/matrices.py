"""Kernels on a batch of small matrices. `bridge` explains how XLA calls them.

Their sizes are (parts, n, d), for n matrices of width d. A part is 16 of the matrices.
"""

from typing import Any

import numpy as np

from spdjax._kernels.lanes import WIDTH, eigen, polar, triangular
from spdjax._kernels.lanes.packing import gather, load, scatter, scratch, square, starts, store
from spdjax._kernels.lanes.products import enclose, multiply, symmetrise, transpose
from spdjax._kernels.lanes.vectors import as_lanes


def eigh(buffers: Any, sizes: Any, part: int) -> None:
    """From X, the ascending eigenvalues of (X + Xᵀ)/2, and its eigenvectors as rows."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    a, vectors, values = as_lanes(load(x, n, d, part, False)), square(d, x), scratch(2, d, x)
    work, rows = as_lanes(values), np.empty(WIDTH, np.int64)
    symmetrise(a, d)
    eigen.solve(a, work[0], work[1], as_lanes(vectors), np.finfo(values.dtype).eps)
    eigen.rank(work[0], work[1])
    for i in range(d):
        for lane in range(WIDTH):
            rank = values[1, i, lane]
            row = min(part * WIDTH + lane, n - 1) * d + (int(rank) if rank >= 0 else i)
            buffers[1][row], rows[lane] = values[0, i, lane], row * d
        scatter(vectors[i, :d], buffers[2], rows, 0)


def eigenvalues(buffers: Any, sizes: Any, part: int) -> None:
    """From a symmetric X, its eigenvalues in no order."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    values, no_basis = scratch(2, d, x), as_lanes(scratch(0, 0, x))
    a, work = as_lanes(load(x, n, d, part, True)), as_lanes(values)
    eigen.solve(a, work[0], work[1], no_basis, np.finfo(values.dtype).eps)
    scatter(values[0], buffers[1], starts(part, n, d), 0)


def cholesky(buffers: Any, sizes: Any, part: int) -> None:
    """From X, its Cholesky factor, or NaN if X is not definite."""
    n, d = sizes[1], sizes[2]
    packed = load(buffers[0], n, d, part, True)
    a = as_lanes(packed)
    triangular.factorise(a, d)
    triangular.clear_upper(a, d)
    failure = a[d - 1, d - 1] * 0
    for i in range(d):
        for j in range(i + 1):
            a[i, j] += failure
    store(packed, buffers[1], n, d, part)


def last_pivot(buffers: Any, sizes: Any, part: int) -> None:
    """From X and shifts (n, d), the last entry of the Cholesky factor of X − diag(shift)."""
    n, d = sizes[1], sizes[2]
    packed, shift = load(buffers[0], n, d, part, True), scratch(1, d, buffers[0])
    a, places = as_lanes(packed), starts(part, n, 1)
    gather(buffers[1], starts(part, n, d), 0, shift[0])
    for i in range(d):
        a[i, i] -= as_lanes(shift)[0, i]
    triangular.factorise(a, d)
    scatter(packed[d - 1, d - 1 : d], buffers[2], places, 0)


def inverse(buffers: Any, sizes: Any, part: int) -> None:
    """From a lower-triangular matrix, its inverse."""
    n, d = sizes[1], sizes[2]
    packed = load(buffers[0], n, d, part, True)
    a = as_lanes(packed)
    triangular.invert(a, d)
    triangular.clear_upper(a, d)
    store(packed, buffers[1], n, d, part)


def rotation(buffers: Any, sizes: Any, part: int) -> None:
    """From X = UΣVᵀ, the rotation UVᵀ."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    v, u, result = as_lanes(load(x, n, d, part, False)), as_lanes(square(d, x)), square(d, x)
    polar.orthogonalise(v, u, d, np.finfo(result.dtype).eps)
    transpose(u, d)
    transpose(v, d)
    multiply(u, v, as_lanes(result), d, False)
    store(result, buffers[1], n, d, part)


def sandwich(buffers: Any, sizes: Any, part: int) -> None:
    """From A and a symmetric X, the product AXAᵀ."""
    n, d = sizes[1], sizes[2]
    a, packed = as_lanes(load(buffers[0], n, d, part, False)), load(buffers[1], n, d, part, False)
    enclose(a, as_lanes(packed), as_lanes(square(d, buffers[0])), d)
    store(packed, buffers[2], n, d, part)


def recompose(buffers: Any, sizes: Any, part: int) -> None:
    """From Uᵀ and values (n, d), the product U diag(values) Uᵀ."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    u, values = as_lanes(load(x, n, d, part, False)), scratch(1, d, x)
    scaled, result = as_lanes(square(d, x)), square(d, x)
    gather(buffers[1], starts(part, n, d), 0, values[0])
    factors = as_lanes(values)[0]
    transpose(u, d)
    for i in range(d):
        for k in range(d):
            scaled[i, k] = u[i, k] * factors[k]
    multiply(scaled, u, as_lanes(result), d, True)
    store(result, buffers[2], n, d, part)


def reweigh(buffers: Any, sizes: Any, part: int) -> None:
    """From Uᵀ, symmetric weights and E, the product U (weights ∘ Uᵀ sym(E) U) Uᵀ."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    u, packed = as_lanes(load(x, n, d, part, False)), load(buffers[2], n, d, part, False)
    weights, e = as_lanes(load(buffers[1], n, d, part, True)), as_lanes(packed)
    half = as_lanes(square(d, x))
    symmetrise(e, d)
    enclose(u, e, half, d)
    for i in range(d):
        for j in range(i + 1):
            e[i, j] = e[j, i] = e[i, j] * weights[i, j]
    transpose(u, d)
    enclose(u, e, half, d)
    store(packed, buffers[3], n, d, part)
