"""Whether two windows seem to show the same footage, and how they line up in time.

Two takes of one scene often do, and `footage` then tells them apart.

Nothing here depends on the rest of the archive, so one of two files is judged as in a million.
The thresholds were chosen on edited copies of the training clips of UCF-101's ten classes.
"""

import numpy as np
from jaxtyping import Float, UInt8

from spdjax.sketches.describing import ROUNDED
from spdjax.sketches.windows import FRAMES, HOP

COPY = 0.5  # the sameness above which, and the distance below which, a window is a copy

_TRAIL_WEIGHT = 1.5  # beside the look's 1, if both windows move
# The evidence that a copy needs. Photos need more than still clips, since portraits look alike.
_MOVING, _STILL, _PICTURE_IN_CLIP, _PHOTOS = 0.60, 0.45, 0.40, 0.62
_ONLY_ONE_MOVES = 0.25  # is added, since then something happens in just one of them
_LEAST_LOOK = 0.40  # two scenes that agree less are not the same, even if they move in step
_CLEAR_TRAIL = 0.2  # a trail that agrees less does not say how the frames line up


def sameness(
    queries: np.ndarray, theirs: np.ndarray
) -> tuple[Float[np.ndarray, "m n"], Float[np.ndarray, "m n 2"]]:
    """For rounded long codes, a score up to 1, and the start and end of the query in their time."""
    ours = queries[:, None]
    whole = np.broadcast_to(
        np.stack([theirs["start"], theirs["end"]], -1), (len(queries), len(theirs), 2)
    )
    if theirs.dtype != ROUNDED:
        return _plain_sameness(ours, theirs), whole
    look, (trail, shift) = _agreement(ours["look"], theirs["look"]), _trails(ours, theirs)
    moving = np.minimum(ours["motion"], theirs["motion"])
    evidence, most = look + _TRAIL_WEIGHT * moving * trail, 1 + _TRAIL_WEIGHT * moving
    for_clips = _STILL + (_MOVING - _STILL) * moving
    for_clips += _ONLY_ONE_MOVES * np.abs(ours["motion"] - theirs["motion"])
    clips = (ours["frames"] > 0).astype(int) + (theirs["frames"] > 0)
    needed = np.choose(clips, [_PHOTOS, _PICTURE_IN_CLIP, for_clips])

    length, their_length = ours["end"] - ours["start"], theirs["end"] - theirs["start"]
    by_trail = shift * their_length / np.maximum(theirs["frames"], 1)
    start = theirs["start"] + np.where(trail > _CLEAR_TRAIL, by_trail, (their_length - length) / 2)
    spans = np.where(clips[..., None] == 2, np.stack([start, start + length], -1), whole)
    score = COPY + (1 - COPY) * (evidence - needed) / (most - needed)
    return np.where(look < _LEAST_LOOK, np.minimum(score, COPY), score), spans


def distance(sameness: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """One scale for both: a copy is from 0 to 0.5 away, and anything else from 0.5 to 1."""
    return np.where(sameness > COPY, 1 - sameness, COPY + (1 - likeness) / 4).clip(0, 1)


def _agreement(ours: UInt8[np.ndarray, "... n"], theirs: UInt8[np.ndarray, "... n"]) -> np.ndarray:
    """The fraction of bits that are equal, less the fraction that differ."""
    differing = np.bitwise_count(ours.view(np.uint64) ^ theirs.view(np.uint64))
    return 1 - differing.sum(-1, np.int32) / (4 * ours.shape[-1])


def _trails(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best agreement of the trails, and by how many frames the query's is then shifted."""
    shifts, scores = range(-HOP, HOP + 1), []
    for shift in shifts:
        own = np.arange(max(-shift, 0), min(FRAMES - shift, FRAMES))
        agreements = _agreement(
            *(
                np.ascontiguousarray(x["trail"][..., i, :])
                for x, i in ((ours, own), (theirs, own + shift))
            )
        )
        paired = (own < ours["frames"][..., None]) & (own + shift < theirs["frames"][..., None])
        # A few pairs agree by chance more easily than many, so they count for less.
        possible = np.minimum(ours["frames"], theirs["frames"])
        scores.append(
            (agreements * paired).sum(-1) / np.sqrt(np.maximum(paired.sum(-1) * possible, 1))
        )
    return np.max(scores, 0), np.argmax(scores, 0) - HOP


def _plain_sameness(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    a, b = ours["look"].astype(float), theirs["look"].astype(float)
    gaps = np.square(a - b).sum(-1) / np.maximum(
        np.square(a).sum(-1) + np.square(b).sum(-1), 1e-300
    )
    return 1 - (1 - COPY) * gaps / ours["tolerance"]
