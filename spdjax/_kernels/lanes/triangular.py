"""Cholesky's factorisation and the inverse of its factor, on one matrix in each lane."""

import numpy as np

from spdjax._kernels.lanes.vectors import BLOCK, block_product, routine, sqrt


@routine
def factorise(a: np.ndarray, d: int) -> None:
    """Turn the lower triangle of a[:d, :d] into L. The last entry is NaN unless it was definite.

    The rows and columns of `a` fill whole blocks.
    """
    for first in range(0, d, BLOCK):
        for row in range(first if first else d, d, BLOCK):
            sums = block_product(a, a, row, first, first)
            for p in range(BLOCK):
                for q in range(BLOCK):
                    a[row + p, first + q] -= sums[p][q]
        for j in range(first, min(first + BLOCK, d)):
            for k in range(first, j):
                factor = a[j, k]
                for i in range(j, d):
                    a[i, j] -= a[i, k] * factor
            scale = (a[j, j] * 0 + 1) / sqrt(a[j, j])
            for i in range(j, d):
                a[i, j] *= scale


@routine
def invert(a: np.ndarray, d: int) -> None:
    """Turn the lower triangle of a[:d, :d] into its inverse."""
    for i in range(d):
        scale = (a[i, i] * 0 + 1) / a[i, i]
        for k in range(i):
            factor = a[i, k] * scale * -1
            a[i, k] = factor * a[k, k]
            for j in range(k):
                a[i, j] += factor * a[k, j]
        a[i, i] = scale


@routine
def clear_upper(a: np.ndarray, d: int) -> None:
    zero = a[0, 0] > a[0, 0]  # even in a lane of NaN
    for i in range(d):
        for j in range(i + 1, d):
            a[i, j] = zero
