"""The eigenvectors of a wide tridiagonal matrix, by divide and conquer (Cuppen 1981).

Cutting one off-diagonal entry leaves two tridiagonal matrices and a term of rank one. In the bases
of their eigenvectors the whole is D + zzᵀ, whose eigenvalues λ solve 1 + Σ zₖ² / (dₖ − λ) = 0, with
the eigenvectors z / (d − λ). The roots are found in double precision, which keeps those vectors
orthogonal in single precision.
"""

import math
from typing import Any

import numba
import numpy as np

from spdjax._kernels.lanes.packing import aligned
from spdjax._kernels.lanes.vectors import PANEL, as_panel, plus, routine

_NEGLIGIBLE = 2.0**-24  # This fraction of a matrix's size is lost to rounding anyway.
_CONVERGED = 1e-7  # A step this small leaves an error of about its square.
_MOST_STEPS = 200


@routine
def solve(values: np.ndarray, off: np.ndarray, basis: np.ndarray) -> None:
    """Turn the diagonal into the eigenvalues, in no order, and `basis` into their columns."""
    d, pieces = len(values), 1
    basis[:] = 0
    for i in range(d):
        basis[i, i] = 1
        values[i] -= abs(off[i]) + (abs(off[i - 1]) if i else 0)
    while pieces < d:
        pieces *= 2
    while pieces > 1:
        for piece in range(0, pieces, 2):
            first, end = piece * d // pieces, (piece + 2) * d // pieces
            cut = (piece + 1) * d // pieces
            if first < cut < end:
                _merge(values[first:end], basis[first:end], first, cut - first, off[cut - 1])
        pieces //= 2


@routine
def _merge(values: Any, rows: np.ndarray, first: int, cut: int, coupling: float) -> None:
    """Join two solved halves. They meet at row `cut`, and their columns begin at `first`."""
    size = len(values)
    z, halves = np.empty(size), np.empty(size, np.int64)  # A bit marks each half a column is in.
    for k in range(size):
        entry = rows[cut - 1, first + k] if k < cut else rows[cut, first + k] * np.sign(coupling)
        z[k], halves[k] = entry * math.sqrt(abs(coupling)), 1 if k < cut else 2
    kept = _deflate(values, z, halves, rows, first, abs(coupling))
    poles, z, halves, places = values[kept], z[kept], halves[kept], _ascending(kept)
    upper, lower = np.flatnonzero(halves & 1), np.flatnonzero(halves & 2)
    above = _columns(rows[:cut], first + kept[upper])
    below = _columns(rows[cut:], first + kept[lower])
    panel, vector = aligned(len(kept), PANEL), np.empty(len(kept))
    panel[:] = 0
    for start in range(0, len(kept), PANEL):
        targets = kept[places[start : start + PANEL]]
        for j, target in enumerate(targets):
            values[target] = _eigenpair(poles, z, start + j, vector)
            for k in range(len(kept)):
                panel[k, j] = vector[k]
        _multiply(above, panel, upper, rows[:cut], first + targets)
        _multiply(below, panel, lower, rows[cut:], first + targets)


@routine
def _deflate(values: Any, z: Any, halves: Any, rows: Any, first: int, coupling: float) -> Any:
    """The columns that still have to change, by ascending value.

    A column with a negligible z is an eigenvector already. Two columns with nearly equal values
    are rotated until one of them is.
    """
    order, count, largest = _ascending(values), 0, coupling
    for value in values:
        largest = max(largest, abs(value))
    for k in order:
        if not abs(z[k]) * math.sqrt(coupling) > _NEGLIGIBLE * largest:
            continue
        if count:
            j = order[count - 1]
            radius, gap = math.sqrt(z[j] ** 2 + z[k] ** 2), values[k] - values[j]
            cosine, sine = z[k] / radius, z[j] / radius
            if abs(gap * cosine * sine) <= _NEGLIGIBLE * largest:
                for row in rows:
                    a, b = row[first + j], row[first + k]
                    row[first + j], row[first + k] = cosine * a - sine * b, sine * a + cosine * b
                values[j], values[k] = values[j] + gap * sine**2, values[k] - gap * sine**2
                z[k], halves[k], count = radius, halves[k] | halves[j], count - 1
        order[count], count = k, count + 1
    return order[:count]


@routine
def _eigenpair(poles: Any, z: Any, j: int, vector: Any) -> float:
    """The eigenvalue that follows pole j. `vector` takes its eigenvector.

    The root is measured from the nearer pole, so that its distance from that pole keeps every
    digit. Each step solves a model with the two poles beside it (Li 1994), or else bisects.
    """
    last = j == len(poles) - 1
    left, right = 0.0, 2 * _sums(z, np.ones(len(z)), 0.0)[0] if last else poles[j + 1] - poles[j]
    origin, low, high, root = poles[j], left, right, right / 2
    for k in range(len(poles)):
        vector[k] = poles[k] - origin
    for turn in range(_MOST_STEPS):
        before, rise_before = _sums(z[: j + 1], vector[: j + 1], root)
        after, rise_after = _sums(z[j + 1 :], vector[j + 1 :], root)
        f = 1 + before + after
        if turn == 0 and f < 0 and not last:
            origin, left, right, high, root = poles[j + 1], -right, 0.0, 0.0, -root
            for k in range(len(poles)):
                vector[k] = poles[k] - origin
        low, high = (root, high) if f < 0 else (low, root)
        p, q = left - root, right - root
        a, b = (p + q) * f - p * q * (rise_before + rise_after), p * q * f
        c = f - p * rise_before - q * rise_after
        radical = math.sqrt(abs(a * a - 4 * b * c))
        step = 2 * b / (a + radical) if a > 0 else (a - radical) / (2 * c)
        if abs(step) <= _CONVERGED * abs(root):
            root += step
            break
        root = root + step if low < root + step < high else (low + high) / 2
    scale = 1 / math.sqrt(_sums(z, vector, root)[1])
    for k in range(len(poles)):
        vector[k] = scale * z[k] / (vector[k] - root)
    return origin + root


@numba.njit(error_model="numpy", fastmath={"reassoc", "contract"})
def _sums(z: Any, poles: Any, root: float) -> tuple[float, float]:
    """Σ z² / (pole − root), and its derivative. The sums may run in any order."""
    value = slope = 0.0
    for k in range(len(z)):
        ratio = z[k] / (poles[k] - root)
        value, slope = value + z[k] * ratio, slope + ratio * ratio
    return value, slope


@routine
def _columns(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A copy of the chosen columns, in groups of four rows. The last row fills the last group."""
    groups = np.empty((-(-len(rows) // 4), len(chosen), 4), np.float32)
    for i in range(4 * len(groups)):
        row = rows[min(i, len(rows) - 1)]
        for k in range(len(chosen)):
            groups[i // 4, k, i % 4] = row[np.uint64(chosen[k])]
    return groups


@routine
def _multiply(groups: Any, panel: Any, used: Any, rows: Any, targets: Any) -> None:
    """Write the product of `groups` and the `used` rows of the panel into the target columns."""
    block = aligned(4, PANEL)
    lanes, results = as_panel(panel), as_panel(block)
    for g in range(len(groups)):
        zero, group = lanes[0] * 0, groups[g]
        sums = zero, zero, zero, zero
        for k in range(len(used)):
            four = group[k, 0], group[k, 1], group[k, 2], group[k, 3]
            sums = plus(sums, lanes[np.uint64(used[k])], four)
        results[0], results[1], results[2], results[3] = sums
        for i in range(min(4, len(rows) - 4 * g)):
            for j in range(len(targets)):
                rows[4 * g + i, np.uint64(targets[j])] = block[i, j]


@routine
def _ascending(values: np.ndarray) -> np.ndarray:
    """The order that sorts the values. Counting is quick in vector registers, and to compile."""
    order = np.arange(len(values))
    for i in range(len(values)):
        rank = 0
        for j in range(len(values)):
            rank += (values[j] < values[i]) | ((values[j] == values[i]) & (j < i))
        order[rank] = i
    return order
