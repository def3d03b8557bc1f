"""Matrix products, on one matrix in each lane. The arrays' rows and columns fill whole blocks."""

from typing import Any

import numpy as np

from spdjax._kernels.lanes.vectors import routine

BLOCK = 4  # the rows and columns of a product that stay in registers


@routine
def multiply(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: int, symmetric: bool) -> None:
    """C = ABᵀ, of width d. A `symmetric` C takes half the work."""
    for i in range(0, d, BLOCK):
        for j in range(0, i + 1 if symmetric else d, BLOCK):
            sums = block(a, b, i, j, d)
            for p in range(BLOCK):
                for q in range(BLOCK):
                    c[i + p, j + q] = sums[p][q]
    if symmetric:
        for i in range(d):
            for j in range(i):
                c[j, i] = c[i, j]


@routine
def enclose(a: np.ndarray, x: np.ndarray, spare: np.ndarray, d: int) -> None:
    """Turn a symmetric X into AXAᵀ."""
    multiply(a, x, spare, d, False)
    multiply(spare, a, x, d, True)


@routine
def block(a: np.ndarray, b: np.ndarray, i: int, j: int, count: int) -> tuple:
    """The block at (i, j) of ABᵀ, over the first `count` columns, of which there are some."""
    zero = a[i, 0] * 0
    p = q = r = s = (zero, zero, zero, zero)
    for k in range(count):
        column = b[j, k], b[j + 1, k], b[j + 2, k], b[j + 3, k]
        p, q = plus(p, a[i, k], column), plus(q, a[i + 1, k], column)
        r, s = plus(r, a[i + 2, k], column), plus(s, a[i + 3, k], column)
    return p, q, r, s


@routine
def plus(t: tuple, x: Any, y: tuple) -> tuple:
    return t[0] + x * y[0], t[1] + x * y[1], t[2] + x * y[2], t[3] + x * y[3]


@routine
def transpose(a: np.ndarray, d: int) -> None:
    for i in range(d):
        for j in range(i):
            a[i, j], a[j, i] = a[j, i], a[i, j]


@routine
def symmetrise(a: np.ndarray, d: int) -> None:
    for i in range(d):
        for j in range(i):
            a[i, j] = a[j, i] = a[i, j] * 0.5 + a[j, i] * 0.5
