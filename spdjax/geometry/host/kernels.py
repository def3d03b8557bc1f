"""The compiled loops. Each of several workers takes its own groups of 16 matrices."""

import math

import numba
import numpy as np

from spdjax.geometry.host.eigen import accumulate, diagonalise, tridiagonalise
from spdjax.geometry.host.lanes import WIDTH, as_lanes

_kernel = numba.njit(nogil=True, cache=True, error_model="numpy")


@numba.njit
def _scratch(rows: int, columns: int, like: np.ndarray) -> np.ndarray:
    """Zeros (rows, columns, 16) that start on a cache line."""
    flat = np.zeros((rows * columns + 1) * WIDTH, like.dtype)
    skip = (-np.int64(flat.ctypes.data) % 64) // flat.itemsize
    return flat[skip : skip + rows * columns * WIDTH].reshape(rows, columns, WIDTH)


@numba.njit
def _gather(x: np.ndarray, first: int, packed: np.ndarray) -> None:
    """The lower triangles of x[first:first + 16], each in a lane. Spare lanes repeat the last."""
    for i in range(x.shape[1]):
        for lane in range(WIDTH):
            row = x[min(first + lane, len(x) - 1), i]
            for j in range(i + 1):
                packed[i, j, lane] = row[j]


@numba.njit(error_model="numpy")
def _eigenvalues(a: np.ndarray, work: np.ndarray, basis: np.ndarray, eps: float) -> None:
    """Into work[0], with the eigenvectors into a `basis` that has columns and starts as I."""
    trace = a[0, 0]
    for i in range(1, len(a)):
        trace += a[i, i]
    scale = (trace * 0 + 1) / trace
    for i in range(len(a)):
        for j in range(i + 1):
            a[i, j] = a[i, j] * scale
    tridiagonalise(a, work[0], work[1])
    if basis.size:
        accumulate(a, basis)
    diagonalise(work[0], work[1], basis, eps)
    for i in range(len(a)):
        work[0, i] = work[0, i] * trace


@_kernel
def logarithms(x: np.ndarray, logs: np.ndarray, worker: int, workers: int) -> None:
    """Write each matrix's logarithm as a triangle, times √2 off the diagonal."""
    n, d, _ = x.shape
    packed, vectors, values = _scratch(d, d, x), _scratch(d, d, x), _scratch(2, d, x)
    a, basis, work = as_lanes(packed), as_lanes(vectors), as_lanes(values)
    for first in range(worker * WIDTH, n, workers * WIDTH):
        _gather(x, first, packed)
        vectors[:] = 0
        for i in range(d):
            vectors[i, i, :] = 1
        _eigenvalues(a, work, basis, np.finfo(x.dtype).eps)
        for k in range(d):
            for lane in range(WIDTH):
                values[0, k, lane] = math.log(values[0, k, lane])
        for i in range(d):
            packed[i] = 0
            for k in range(d):
                weighted = basis[k, i] * work[0, k]
                for j in range(i + 1):
                    a[i, j] += weighted * basis[k, j]
            for j in range(i):
                a[i, j] = a[i, j] * math.sqrt(2)
            for lane in range(min(WIDTH, n - first)):
                row = logs[first + lane, i * (i + 1) // 2 :]
                for j in range(i + 1):
                    row[j] = packed[i, j, lane]


@_kernel
def affine_invariant(
    whiteners: np.ndarray,
    roots: np.ndarray,
    within: bool,
    squares: np.ndarray,
    worker: int,
    workers: int,
) -> None:
    """Write ‖log GGᵀ‖² for each G = whitener·root; `within` a stack, only above the diagonal."""
    m, d, _ = roots.shape
    eps = np.finfo(roots.dtype).eps
    packed, values = _scratch(d, d, roots), _scratch(2, d, roots)
    lower, work = as_lanes(packed), as_lanes(values)
    g, a = as_lanes(_scratch(d, d, roots)), as_lanes(_scratch(d, d, roots))
    no_basis = as_lanes(_scratch(0, 0, roots))
    for first in range(0, m, WIDTH):
        _gather(roots, first, packed)
        for row in range(worker, min(first + WIDTH, m) if within else len(whiteners), workers):
            for i in range(d):
                for k in range(i + 1):
                    factor = whiteners[row, i, k]
                    g[i, k] = lower[k, k] * factor
                    for j in range(k):
                        g[i, j] += lower[k, j] * factor
                for j in range(i + 1):
                    total = g[i, 0] * g[j, 0]
                    for k in range(1, j + 1):
                        total += g[i, k] * g[j, k]
                    a[i, j] = total
            _eigenvalues(a, work, no_basis, eps)
            for lane in range(max(row + 1 - first, 0) if within else 0, min(WIDTH, m - first)):
                squares[row, first + lane] = _squared_logs(values[0, :, lane], eps)


@numba.njit(error_model="numpy")
def _squared_logs(values: np.ndarray, eps: float) -> float:
    total = 0.0
    for value in values:
        total += math.log(values.dtype.type(eps * values.max()) if value <= 0 else value) ** 2
    return total


@_kernel
def log_determinants(
    a: np.ndarray, b: np.ndarray, within: bool, table: np.ndarray, worker: int, workers: int
) -> None:
    """Write logdet(A + B) for each pair, by LDLᵀ; `within` a stack, only above the diagonal."""
    m, d, _ = b.shape
    packed, values = _scratch(d, d, b), _scratch(2, d, b)
    addend, work, lower = as_lanes(packed), as_lanes(values), as_lanes(_scratch(d, d, b))
    pivots, scaled = work[0], work[1]
    for first in range(0, m, WIDTH):
        _gather(b, first, packed)
        for row in range(worker, min(first + WIDTH, m) if within else len(a), workers):
            for i in range(d):
                for j in range(i + 1):
                    total = addend[i, j] + a[row, i, j]
                    for k in range(j):
                        total -= scaled[k] * lower[j, k]
                    if j < i:
                        scaled[j], lower[i, j] = total, total / pivots[j]
                pivots[i] = total
            for lane in range(max(row + 1 - first, 0) if within else 0, min(WIDTH, m - first)):
                for i in range(d):
                    table[row, first + lane] += math.log(np.float64(values[0, i, lane]))
