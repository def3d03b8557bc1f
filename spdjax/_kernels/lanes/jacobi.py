"""Singular vectors by the one-sided Jacobi method, on one matrix in each lane."""

import numpy as np

from spdjax._kernels.lanes.vectors import any_lane, binade, copysign, maximum, routine, sqrt, where

_MOST_SWEEPS = 40


@routine
def orthogonalise(a: np.ndarray, turns: np.ndarray, d: int, eps: float) -> None:
    """Turn A = UΣVᵀ into Vᵀ, and write Uᵀ into `turns`."""
    size = zero = a[0, 0] * 0
    for i in range(d):
        for j in range(d):
            size, turns[i, j] = maximum(size, copysign(a[i, j], 1)), zero + int(i == j)
    scale = (zero + 1) / where(size > 0, binade(size), zero + 1)
    for i in range(d):
        for j in range(d):
            a[i, j] = a[i, j] * scale * 2**12  # midway between overflow and underflow
        a[i, i] += 2**14 * eps  # no more than rounding, but a null row gets a direction
    for _ in range(_MOST_SWEEPS):
        turned = False
        for i in range(d):
            for j in range(i):
                turned |= _turn(a, turns, i, j, d, eps)
        if not turned:
            break
    for i in range(d):
        energy = zero
        for j in range(d):
            energy += a[i, j] * a[i, j]
        scale = (zero + 1) / sqrt(energy)
        for j in range(d):
            a[i, j] *= scale


@routine
def _turn(a: np.ndarray, turns: np.ndarray, i: int, j: int, d: int, eps: float) -> bool:
    """Make rows i and j orthogonal, and say whether any lane needed it."""
    p = q = overlap = zero = a[i, 0] * 0
    for k in range(d):
        p, q, overlap = p + a[i, k] * a[i, k], q + a[j, k] * a[j, k], overlap + a[i, k] * a[j, k]
    needed = overlap * overlap > p * q * (d * eps * eps)
    if not any_lane(needed):
        return False
    gap = (q - p) * 0.5
    tangent = where(
        needed, overlap / (gap + copysign(sqrt(gap * gap + overlap * overlap), gap)), zero
    )
    cosine = (zero + 1) / sqrt(tangent * tangent + 1)
    sine = tangent * cosine
    for rows in a, turns:
        for k in range(d):
            x, y = rows[i, k], rows[j, k]
            rows[i, k], rows[j, k] = cosine * x - sine * y, sine * x + cosine * y
    return True
