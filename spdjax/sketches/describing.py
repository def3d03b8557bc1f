"""The long code of a window: sketches of how it looks, and of how it changes.

A long code depends on nothing but its own window. Whatever is learned from an archive can
therefore be learned again from the long codes as it grows, without reading a video twice.

Long codes are NumPy records with these fields:

    start, end  The window's times in seconds, or NaN if it has none.
    motion      From 0 for a still picture to 1 for a clip whose `change` is more than noise.
    look        A sketch of the covariance of the patch tokens, with more weight on the centre.
    change      A sketch of the second moment of the tokens' steps from one frame to the next.
    trail       How each frame differs from the window's mean. It tells moments of a scene apart.

They are made of floats, and `rounded` keeps only the signs for storage.
"""

import functools

import numpy as np
from jaxtyping import Float

from spdjax import codes
from spdjax.features import central_patches, central_weights
from spdjax.sketches.hashing import sketch, unit
from spdjax.sketches.windows import FRAMES, Window

_WIDTHS = {"look": (10240,), "change": (10240,), "trail": (FRAMES, 384)}
_SCALARS = [("start", "<f4"), ("end", "<f4"), ("motion", "<f4"), ("frames", "<i4")]
UNROUNDED = np.dtype([*_SCALARS, *((name, "<f4", shape) for name, shape in _WIDTHS.items())])
ROUNDED = np.dtype(
    [*_SCALARS, *((name, "u1", (*s[:-1], s[-1] // 8)) for name, s in _WIDTHS.items())]
)

_LOOK_FOCUS, _TRAIL_FOCUS = 0.4, 0.6
_LOOK_RIDGE, _CHANGE_RIDGE = 6, 15  # in mean eigenvalues
_NOISE, _MOVING = 0.01, 0.03  # steps' mean square, as a fraction of the tokens' variance
_LARGE_STEP = 0.2  # the same, for brisk action. A step far above this and its neighbours is a cut.
_USUAL_INTERVAL = 0.5  # seconds


def of_window(window: Window) -> np.ndarray:
    """The unrounded long code of some frames of patch tokens."""
    code = np.zeros((), UNROUNDED)
    look = _look(window)
    code["look"], code["start"], code["end"] = _sketched(look, _LOOK_RIDGE), np.nan, np.nan
    if window[0].times is None:
        return code
    times = np.concatenate([frame.times for frame in window])
    code["start"], code["end"] = times[0], times[-1] + min([_USUAL_INTERVAL, *np.diff(times)])
    code["frames"], code["trail"][: len(window)] = len(window), _trail(window)
    if moved := [frame for frame in window if frame.before is not None]:
        change, motion = _change(moved)
        code["change"] = _sketched(change, _CHANGE_RIDGE)
        code["motion"] = np.clip((motion - _NOISE) / (_MOVING - _NOISE), 0, 1)
    return code


def rounded(long_codes: np.ndarray) -> np.ndarray:
    """Long codes as they are stored. Those that have no signs to pack stay as they are."""
    if long_codes.dtype != UNROUNDED:
        return long_codes
    packed = np.empty(long_codes.shape, ROUNDED)
    for name in UNROUNDED.names or ():
        packed[name] = codes.from_signs(long_codes[name]) if name in _WIDTHS else long_codes[name]
    return packed


def _look(window: Window) -> Float[np.ndarray, "d d"]:
    parts = []
    for grid in dict.fromkeys(frame.grid for frame in window):
        tokens = np.concatenate([frame.patches for frame in window if frame.grid == grid])
        parts.append((tokens.astype(np.float32), central_weights(*grid, _LOOK_FOCUS)))
    mean = sum(w @ x.sum(0) for x, w in parts) / sum(len(x) * w.sum() for x, w in parts)
    return _gram([(x - mean) * np.sqrt(w)[:, None] for x, w in parts])


def _change(frames: Window) -> tuple[Float[np.ndarray, "d d"], float]:
    """The steps' second moment, where long steps count for more, and their relative size."""
    steps, variances = [], []
    for frame in frames:
        tokens = frame.patches[0].astype(np.float32)
        step = np.zeros((*frame.grid, tokens.shape[-1]), np.float32)
        step.reshape(-1, tokens.shape[-1])[central_patches(*frame.grid)] = tokens - frame.before
        # Averaging over 2×2 patches keeps the motion of things, and damps that of textures.
        step = step[1:] + step[:-1] if len(step) > 1 else 2 * step
        step = step[:, 1:] + step[:, :-1] if step.shape[1] > 1 else 2 * step
        steps.append(step.reshape(-1, tokens.shape[-1]) / 4)
        variances.append(tokens.var(0).sum())
    squares = [np.square(step).sum(-1, keepdims=True) for step in steps]
    sizes = np.array([square.mean() for square in squares]) / max(np.mean(variances), 1e-12)
    capped = np.minimum(sizes, max(_LARGE_STEP, 1.5 * np.median(sizes)))
    scales = (capped / np.maximum(sizes, 1e-12)).astype(np.float32)
    rows = [
        x * np.sqrt(square) * scale for x, square, scale in zip(steps, squares, scales, strict=True)
    ]
    return _gram(rows), float(capped.mean())


def _trail(window: Window) -> Float[np.ndarray, "frames 384"]:
    weights = [central_weights(*frame.grid, _TRAIL_FOCUS) for frame in window]
    means = np.array([w / w.sum() @ f.patches[0] for w, f in zip(weights, window, strict=True)])
    return sketch(means - means.mean(0), _WIDTHS["trail"][1])


def _gram(parts: list[np.ndarray]) -> Float[np.ndarray, "d d"]:
    rows = np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])
    return rows.T @ rows


def _sketched(moment: Float[np.ndarray, "d d"], ridge: float) -> Float[np.ndarray, " width"]:
    """A sketch of −(M + ridge·I)⁻¹ off its diagonal, for M scaled to a mean eigenvalue of 1.

    Like a matrix square root, this damps the largest eigenvalues, but one Cholesky factor gives it.
    The diagonal is nearly the same for all windows, and would use up the signs.
    """
    from scipy.linalg import lapack

    d = len(moment)
    scaled = moment * np.float32(d / (moment.trace() or 1)) + ridge * np.eye(d, dtype=np.float32)
    inverse, _ = lapack.spotri(lapack.spotrf(scaled)[0])
    return unit(sketch(-inverse.T.take(_below_diagonal(d)), _WIDTHS["look"][0]))


@functools.cache
def _below_diagonal(d: int) -> np.ndarray:
    return np.ravel_multi_index(np.tril_indices(d, -1), (d, d))
