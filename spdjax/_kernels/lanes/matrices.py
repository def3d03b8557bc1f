"""Kernels on a batch of small matrices. `bridge` explains how XLA calls them.

Their sizes are (parts, n, d), for n matrices of width d. A part is 16 of the matrices.
"""

from typing import Any

import numpy as np

from spdjax._kernels.lanes import eigen, jacobi, triangular
from spdjax._kernels.lanes.packing import gather, load, scatter, scratch, square, starts, store
from spdjax._kernels.lanes.vectors import BLOCK, as_lanes, block_product


def eigh(buffers: Any, sizes: Any, part: int) -> None:
    """From X, the eigenvalues of (X + Xᵀ)/2 in no order, and its eigenvectors as rows."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    a, vectors, values = as_lanes(load(x, n, d, part, False)), square(d, x), scratch(2, d, x)
    work = as_lanes(values)
    for i in range(d):
        for j in range(i):
            a[i, j] = a[i, j] * 0.5 + a[j, i] * 0.5
    eigen.solve(a, work[0], work[1], as_lanes(vectors), np.finfo(values.dtype).eps)
    scatter(values[0], buffers[1], starts(part, n, d), 0)
    store(vectors, buffers[2], n, d, part)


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


def singular_vectors(buffers: Any, sizes: Any, part: int) -> None:
    """From X = UΣVᵀ, the matrices Uᵀ and Vᵀ."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    left, right = square(d, x), load(x, n, d, part, False)
    jacobi.orthogonalise(as_lanes(right), as_lanes(left), d, np.finfo(left.dtype).eps)
    store(left, buffers[1], n, d, part)
    store(right, buffers[2], n, d, part)


def recompose(buffers: Any, sizes: Any, part: int) -> None:
    """From Uᵀ and values (n, 1, d), the product U diag(values) Uᵀ."""
    x, n, d = buffers[0], sizes[1], sizes[2]
    u, values, result = as_lanes(load(x, n, d, part, False)), scratch(1, d, x), square(d, x)
    gather(buffers[1], starts(part, n, d), 0, values[0])
    scaled, factors, product = as_lanes(square(d, x)), as_lanes(values)[0], as_lanes(result)
    for i in range(d):
        for k in range(i + 1):
            u[i, k], u[k, i] = u[k, i], u[i, k]
            scaled[i, k], scaled[k, i] = u[i, k] * factors[k], u[k, i] * factors[i]
    for i in range(0, d, BLOCK):
        for j in range(0, i + 1, BLOCK):
            sums = block_product(scaled, u, i, j, d)
            for p in range(BLOCK):
                for q in range(BLOCK):
                    product[i + p, j + q] = product[j + q, i + p] = sums[p][q]
    store(result, buffers[2], n, d, part)
