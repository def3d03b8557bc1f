"""Whether two stretches of video are the same footage, judged from small grey frames.

Long codes see two frames a second, so two takes of one scene from a fixed camera look alike to
them. Here the frames are lined up in time and in space, and the background is taken away. What is
left agrees in a copy, and differs in another take.
"""

import functools
import itertools
import math

import numpy as np
from jaxtyping import Float, Int, UInt8

from spdjax.features import framing

Frames = Float[np.ndarray, "frames rows columns"]

RATE, STRIDE = 30, 3  # a stretch has 30 frames a second, and a probe has every third of those
SHAPE = 72, 72  # at which frames are read
SAME = 0.85  # the agreement that a copy needs, chosen on the training clips of UCF-101

_SIDE, _COMPARED = 48, 24  # pixels: of a frame without its bars, and of the part that is compared
_MOST_CUT = 14  # pixels that a crop may take from each edge
_CONTRAST = 50  # the deviation of the grey levels, to which each stretch is scaled
_NOISE = 1.5  # grey levels by which compression may change a pixel
_OVERLAY = 30  # grey levels; where the backgrounds differ by more, a caption or a logo hides one
_LEAST_BARE = 0.75  # the fraction of the picture that must be free of such overlays
_DAMPING = 0.1  # in mean eigenvalues


def agreement(
    probe: UInt8[np.ndarray, "n rows columns"], stretch: UInt8[np.ndarray, "m rows columns"]
) -> float:
    """Up to 1, if the probe's frames are among the stretch's, which has `STRIDE` times as many.

    Either one may be cropped, mirrored or captioned. A scene at rest agrees with itself.
    """
    ours, theirs = _standard(probe), _standard(stretch)
    ways = itertools.product((ours, ours[..., ::-1]), (True, False))
    pairings = (_lined_up(each, theirs, is_cropped) for each, is_cropped in ways)
    first, second = max(pairings, key=lambda pair: np.vdot(*map(_scene, pair)))
    bare = np.abs(_background(first) - _background(second))[0] < _OVERLAY
    if bare.mean() < _LEAST_BARE:
        return 0.0
    return _agreement_in_motion(first[:, bare], second[:, bare])


def _lined_up(probe: Frames, stretch: Frames, probe_is_cropped: bool) -> tuple[Frames, Frames]:
    """Pairs of frames that show the same instant and the same part of the scene, if any do.

    The backgrounds give a first crop. Then the shift in time and the crop improve each other.
    """
    a, b = _whole(probe), _whole(stretch)
    own, other = np.arange(len(a)), np.arange(len(b))
    for part in (_background, _scene, _scene):
        if probe_is_cropped:
            b = _cropped(stretch, part(stretch[other]), part(a[own]))
        else:
            a = _cropped(probe, part(probe[own]), part(b[other]))
        own, other = _in_step(a, b)
    return a[own], _closest(a[own], b, other)


def _background(frames: Frames) -> Frames:
    return frames.mean(0, keepdims=True) - frames.mean()


def _foreground(frames: Frames) -> Frames:
    return frames - frames.mean(0)


def _scene(frames: Frames) -> Frames:
    """The background and then the foreground, scaled so that both count unless nothing moves."""
    parts = _background(frames), _foreground(frames)
    lengths = (np.linalg.norm(part) + _NOISE * math.sqrt(part.size) for part in parts)
    return np.concatenate([part / length for part, length in zip(parts, lengths, strict=True)])


def _standard(pictures: UInt8[np.ndarray, "n rows columns"]) -> Frames:
    """The frames at one size and contrast, without black bars, or blank frames at either end."""
    if shown := [n for n, each in enumerate(pictures) if not framing.is_blank(each[..., None])]:
        pictures = pictures[shown[0] : shown[-1] + 1]
    down, across = framing.content(list(pictures))
    pictures = pictures[:, down, across]
    rows, columns = (_resizing(0, side, side, _SIDE) for side in pictures.shape[1:])
    return _at_contrast(rows @ pictures.astype(np.float32) @ columns.T)


def _at_contrast(x: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return (x - x.mean()) * (_CONTRAST / max(x.std(), _CONTRAST / 4))


def _whole(frames: Frames) -> Frames:
    return _crops()[0] @ frames @ _crops()[0].T


def _in_step(probe: Frames, stretch: Frames) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """The numbers of the frames that pair up, at the shift where their steps are most alike.

    Two thirds of the shorter of the two must find a partner.
    """
    count, last = len(probe), len(stretch) - 1
    places = np.arange(-STRIDE * count, last + 1)[:, None] + STRIDE * np.arange(count)
    inside = (places >= 0) & (places <= last)
    enough = 3 * inside.sum(1) >= 2 * inside.sum(1).max()
    places, inside = places[enough], inside[enough]
    ours = np.diff(probe, axis=0).reshape(count - 1, _COMPARED**2)
    later = np.minimum(np.arange(last + 1) + STRIDE, last)
    theirs = (stretch[later] - stretch).reshape(last + 1, -1)
    starts, counted = places[:, :-1].clip(0, last), inside[:, :-1]
    products = ((theirs @ ours.T)[starts, np.arange(count - 1)] * counted).sum(1)
    squares = (np.square(theirs).sum(1)[starts] * counted).sum(1)
    best = np.argmax(products / np.sqrt(squares + 1))
    return np.flatnonzero(inside[best]), places[best, inside[best]]


def _cropped(frames: Frames, source: Frames, target: Frames) -> Frames:
    """All the frames, cut to the box in which the source is most like the target."""
    rows = _crops()[0]
    for _ in range(2):
        columns = _best_crop(rows @ source, target)
        rows = _best_crop(columns @ source.mT, target.mT)
    return rows @ frames @ columns.T


def _best_crop(source: Frames, target: Frames) -> Float[np.ndarray, "compared side"]:
    """The crop C of the last axis, for which source·Cᵀ has the largest cosine with the target."""
    x, y = source.reshape(-1, _SIDE), target.reshape(-1, _COMPARED)
    products, squares = np.tensordot(_crops(), y.T @ x), np.tensordot(_crop_squares(), x.T @ x)
    return _crops()[np.argmax(products / np.sqrt(squares + 1e-6))]


def _closest(probe: Frames, stretch: Frames, places: Int[np.ndarray, " n"]) -> Frames:
    """The frame at or beside each place that is most like the probe's, as frame rates differ."""
    near = stretch[np.clip(places + np.arange(-1, 2)[:, None], 0, len(stretch) - 1)]
    gaps = np.square(near - near[1].mean(0) - _foreground(probe)).sum((2, 3))
    return near[gaps.argmin(0), np.arange(len(places))]


def _agreement_in_motion(
    first: Float[np.ndarray, "frames pixels"], second: Float[np.ndarray, "frames pixels"]
) -> float:
    """1 less the relative squared difference of what moves, after whitening along time.

    Whitening damps the main movement, which each repetition of an action has, and so brings out
    the small movements that only one take has.
    """
    a, b = _foreground(_at_contrast(first)), _foreground(_at_contrast(second))
    energies, modes = np.linalg.eigh(a @ a.T + b @ b.T)
    gaps = np.sign(a - b) * np.maximum(np.abs(a - b) - _NOISE, 0)
    weights = 1 / (energies + _DAMPING * energies.mean() + 1)
    return float(1 - weights @ np.square(modes.T @ gaps).sum(1) / max(weights @ energies, 1))


@functools.cache
def _crops() -> Float[np.ndarray, "crops compared side"]:
    """Each way to crop one axis and resize it, as a matrix. The first keeps the whole."""
    cuts = itertools.product(range(_MOST_CUT + 1), repeat=2)
    return np.stack([_resizing(low, _SIDE - high, _SIDE, _COMPARED) for low, high in cuts])


@functools.cache
def _crop_squares() -> Float[np.ndarray, "crops side side"]:
    return _crops().mT @ _crops()


def _resizing(start: int, stop: int, side: int, size: int) -> Float[np.ndarray, "size side"]:
    """The matrix that takes `side` pixels to `size` Gaussian averages between start and stop."""
    step = (stop - start) / size
    offsets = np.arange(side) + 0.5 - (start + step * (np.arange(size)[:, None] + 0.5))
    weights = np.exp(-np.square(offsets / max(0.6 * step, 0.4)).clip(max=60) / 2, dtype=np.float32)
    return weights / weights.sum(1, keepdims=True)
