"""Householder's tridiagonalisation and the QL algorithm, on one matrix in each lane."""

import numba
import numpy as np

from spdjax.geometry.host.lanes import any_above, copysign, sqrt

_TINY = 1e-18  # far below rounding in a matrix of unit trace, yet its square is a normal float32
_MOST_SWEEPS = 60


@numba.njit(error_model="numpy")
def tridiagonalise(a: np.ndarray, main: np.ndarray, off: np.ndarray) -> None:
    """Reduce the lower triangle of `a`, from its last row up. Row k keeps the u of I − uuᵀ."""
    zero = a[0, 0] * 0
    for k in range(len(a) - 1, 0, -1):
        a[k, k - 1] += copysign(zero + _TINY, a[k, k - 1])
        energy = zero
        for i in range(k):
            energy += a[k, i] * a[k, i]
        norm = copysign(sqrt(energy), a[k, k - 1])
        main[k], off[k - 1] = a[k, k], zero - norm
        a[k, k - 1] += norm
        scale = (zero + 1) / sqrt(norm * a[k, k - 1])
        for i in range(k):  # main[:k] is free, and takes A·u
            u = a[k, i] * scale
            a[k, i], total = u, a[i, i] * u
            for j in range(i):
                entry = a[i, j]
                total += entry * a[k, j]
                main[j] += entry * u
            main[i] = total
        half = zero
        for i in range(k):
            half += main[i] * a[k, i] * 0.5
        for i in range(k):
            u = a[k, i]
            main[i] = w = main[i] - half * u
            for j in range(i + 1):
                a[i, j] = a[i, j] - u * main[j] - w * a[k, j]
    main[0] = a[0, 0]


@numba.njit(error_model="numpy")
def accumulate(a: np.ndarray, basis: np.ndarray) -> None:
    """Multiply the reflections that `a` keeps into the rows of `basis`, which starts as I."""
    for row in range(len(a)):
        for k in range(row + 1, len(a)):
            overlap = basis[row, 0] * a[k, 0]
            for j in range(1, k):
                overlap += basis[row, j] * a[k, j]
            for j in range(k):
                basis[row, j] -= overlap * a[k, j]


@numba.njit(error_model="numpy")
def diagonalise(main: np.ndarray, off: np.ndarray, basis: np.ndarray, eps: float) -> None:
    """Turn `main` into the eigenvalues, and the rows of `basis`, if any, into the eigenvectors.

    The shifts are explicit, which needs no care where a lane's matrix has split in two.
    """
    last, zero = len(main) - 1, main[0] * 0
    for top in range(last):
        for _ in range(_MOST_SWEEPS):
            square, size = off[top] * off[top], main[top] * eps
            if not any_above(square, size * size + _TINY**2 * 1e4):
                break
            gap = (main[top + 1] - main[top]) * 0.5
            shift = main[top] - square / (gap + copysign(sqrt(gap * gap + square) + _TINY, gap))
            p, cosine, sine = main[last] - shift, zero + 1, zero
            for i in range(last - 1, top - 1, -1):
                p += copysign(zero + _TINY, p)
                below, shifted = off[i], main[i] - shift
                g, h, radius = cosine * below, cosine * p, sqrt(p * p + below * below)
                off[i + 1] = sine * radius
                sine, cosine = below / radius, p / radius
                p = cosine * shifted - sine * g
                main[i + 1] = h + sine * (cosine * g + sine * shifted) + shift
                for j in range(basis.shape[1]):
                    upper, lower = basis[i, j], basis[i + 1, j]
                    basis[i + 1, j] = sine * upper + cosine * lower
                    basis[i, j] = cosine * upper - sine * lower
            off[top], main[top] = sine * p, cosine * p + shift
