"""Householder's tridiagonalisation and the QL algorithm, on one matrix in each lane.

No lane's result depends on the others.
"""

from typing import Any

import numpy as np

from spdjax._kernels.lanes.vectors import any_lane, binade, copysign, maximum, routine, sqrt, where

_SIZE = 2.0**30  # Matrices are scaled to this. Its square and that of `_TINY` fit a float32.
_TINY = 1e-15  # This keeps a divisor from being zero.
_MOST_SWEEPS = 30  # This is the limit for each eigenvalue.


@routine
def solve(a: np.ndarray, main: np.ndarray, off: np.ndarray, basis: np.ndarray, eps: float) -> None:
    """The eigenvalues of the lower triangle of `a`, as wide as `main`, into `main`, in no order.

    If `basis` has columns, its rows take the eigenvectors.
    """
    size = _tridiagonalise(a, main, off)
    if basis.size:
        _accumulate(a, basis, len(main))
    _diagonalise(main, off, basis, eps)
    for i in range(len(main)):
        main[i] = main[i] * (1 / _SIZE) * size


@routine
def _tridiagonalise(a: np.ndarray, main: np.ndarray, off: np.ndarray) -> Any:
    """Scale and reduce `a`, and return its former size. Row k keeps its reflection I − uuᵀ as u."""
    size = zero = a[0, 0] * 0
    for i in range(len(main)):
        for j in range(i + 1):
            size = maximum(size, copysign(a[i, j], 1))
    size = binade(size)
    size = where(size > 0, size, zero + 1)
    scale = (zero + 1) / size
    for i in range(len(main)):
        for j in range(i + 1):
            a[i, j] = a[i, j] * scale * _SIZE
    for k in range(len(main) - 1, 0, -1):
        u = a[k]
        energy = zero
        for i in range(k):
            energy += u[i] * u[i]
        norm = copysign(sqrt(energy), u[k - 1])
        main[k], off[k - 1] = u[k], zero - norm
        u[k - 1] += norm
        scale = where(energy > _TINY**2, (zero + 1) / sqrt(norm * u[k - 1]), zero)
        for i in range(k):  # main[:k] is free, and takes A·u
            u[i] = ui = u[i] * scale
            total = a[i, i] * ui
            for j in range(i):
                entry = a[i, j]
                total += entry * u[j]
                main[j] += entry * ui
            main[i] = total
        half = zero
        for i in range(k):
            half += main[i] * u[i] * 0.5
        for i in range(k):
            ui = u[i]
            main[i] = w = main[i] - half * ui
            for j in range(i + 1):
                a[i, j] = a[i, j] - ui * main[j] - w * u[j]
    main[0] = a[0, 0]
    return size


@routine
def _accumulate(a: np.ndarray, basis: np.ndarray, d: int) -> None:
    """Multiply the reflections that `a` keeps into the rows of `basis`."""
    zero = a[0, 0] * 0
    for row in range(d):
        for j in range(d):
            basis[row, j] = zero
        basis[row, row] = zero + 1
    for row in range(0, d - 1, 2):
        p, q = basis[row], basis[row + 1]
        for k in range(row + 1, d):
            x = y = zero
            for j in range(k):
                x += p[j] * a[k, j]
                y += q[j] * a[k, j]
            for j in range(k):
                u = a[k, j]
                p[j] -= x * u
                q[j] -= y * u


@routine
def _diagonalise(main: np.ndarray, off: np.ndarray, basis: np.ndarray, eps: float) -> None:
    """Turn `main` into the eigenvalues, and the rows of `basis` into the eigenvectors.

    The shifts are explicit, which needs no care where a lane's matrix has split in two.
    """
    last, zero, lowest = len(main) - 1, main[0] * 0, 0
    columns = len(main) if basis.size else 0
    for _ in range(_MOST_SWEEPS * last):
        # Each lane's `top` is its first row that is still coupled to the next.
        top, first, second, coupling, searching = zero + last + 1, zero, zero, zero, zero + 1
        for i in range(lowest, last):
            size = main[i] * eps
            found = searching * (off[i] * off[i] > size * size + _TINY**2 * 1e4)
            searching -= found
            off[i] = where(searching, zero, off[i])
            top, coupling = where(found, zero + i, top), where(found, off[i], coupling)
            first, second = where(found, main[i], first), where(found, main[i + 1], second)
            if i == lowest and not any_lane(found):
                lowest += 1
            if not any_lane(searching):
                break
        if lowest == last:
            return
        gap, square = (second - first) * 0.5, coupling * coupling
        shift = first - square / (gap + copysign(sqrt(gap * gap + square) + _TINY, gap))
        p, cosine, sine = main[last] - shift, zero + 1, zero
        for i in range(last - 1, lowest - 1, -1):
            p += copysign(zero + _TINY, p)
            below, shifted = off[i], main[i] - shift
            g, h, radius = cosine * below, cosine * p, sqrt(p * p + below * below)
            off[i + 1] = sine * radius
            sine, cosine = below / radius, p / radius
            p = cosine * shifted - sine * g
            moved = h + sine * (cosine * g + sine * shifted) + shift
            main[i + 1] = where(top > i + 1, main[i + 1], moved)
            for j in range(columns):
                upper, lower = basis[i, j], basis[i + 1, j]
                basis[i + 1, j] = sine * upper + cosine * lower
                basis[i, j] = cosine * upper - sine * lower
        off[lowest], main[lowest] = sine * p, where(top > lowest, main[lowest], cosine * p + shift)
