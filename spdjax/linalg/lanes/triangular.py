"""Cholesky's factorisation and the inverse of its factor, on one matrix in each lane."""

from typing import Any

import numpy as np

from spdjax.linalg.lanes.vectors import routine, sqrt

BLOCK = 4  # `factorise` keeps this many rows and columns in registers


@routine
def factorise(a: np.ndarray, d: int) -> None:
    """Turn the lower triangle of a[:d, :d] into L. The last entry is NaN unless it was definite.

    The rows and columns of `a` fill whole blocks.
    """
    for first in range(0, d, BLOCK):
        for row in range(first, d, BLOCK):
            _eliminate(a, row, first)
        for j in range(first, min(first + BLOCK, d)):
            for k in range(first, j):
                factor = a[j, k]
                for i in range(j, d):
                    a[i, j] -= a[i, k] * factor
            scale = (a[j, j] * 0 + 1) / sqrt(a[j, j])
            for i in range(j, d):
                a[i, j] *= scale


@routine
def _eliminate(a: np.ndarray, i: int, j: int) -> None:
    """Subtract, from the block at (i, j), what the columns before j contribute."""
    p, q, r, s = _four(a, i, j), _four(a, i + 1, j), _four(a, i + 2, j), _four(a, i + 3, j)
    for k in range(j):
        column = a[j, k], a[j + 1, k], a[j + 2, k], a[j + 3, k]
        p, q = _less(p, a[i, k], column), _less(q, a[i + 1, k], column)
        r, s = _less(r, a[i + 2, k], column), _less(s, a[i + 3, k], column)
    for k in range(BLOCK):
        a[i, j + k], a[i + 1, j + k], a[i + 2, j + k], a[i + 3, j + k] = p[k], q[k], r[k], s[k]


@routine
def _four(a: np.ndarray, i: int, j: int) -> tuple:
    return a[i, j], a[i, j + 1], a[i, j + 2], a[i, j + 3]


@routine
def _less(t: tuple, x: Any, y: tuple) -> tuple:
    return t[0] - x * y[0], t[1] - x * y[1], t[2] - x * y[2], t[3] - x * y[3]


@routine
def invert(a: np.ndarray) -> None:
    """Turn the lower triangle of `a` into its inverse."""
    for i in range(len(a)):
        scale = (a[i, i] * 0 + 1) / a[i, i]
        for k in range(i):
            factor = a[i, k] * scale * -1
            a[i, k] = factor * a[k, k]
            for j in range(k):
                a[i, j] += factor * a[k, j]
        a[i, i] = scale
