"""The long codes of sets of pixels, features or matrices, which no pretrained network has seen.

They have the fields that `describing` explains, but stay in floats, and have no `trail`. Here
`look` holds the frames' own mean and spread, which show copies, and `change` is the vector that
sets are ranked by. `tolerance` is how far apart two looks may be, if one is a copy of the other.
"""

import numpy as np
from jaxtyping import Float

from spdjax import data
from spdjax.sketches.hashing import sketch, unit
from spdjax.threads import slices

_MOST_LOOK, _MOST_CHANGE = 256, 1024  # values
_FRAMES = 16  # stand for a set in its look
_BATCH_VALUES = 2**24
_PIXEL_TOLERANCE, _EXACT = 0.004, 1e-8  # squared distances, as fractions of the squared lengths


def of_sets(sets: data.Sets, features: Float[np.ndarray, "n _"] | None = None) -> np.ndarray:
    """The long code of each set. It is ranked by a model's `features`, or its log-covariance."""
    looks, changes = [], []
    for some in slices(len(sets), max(_BATCH_VALUES // (sets.features + _FRAMES) ** 2, 1)):
        looks.append(_within(_looks(sets, some), _MOST_LOOK))
        ranked = data.log_covariances(sets.take(some)) if features is None else features[some]
        changes.append(_within(ranked, _MOST_CHANGE))
    vectors = {"look": np.concatenate(looks), "change": np.concatenate(changes)}
    scalars = {"start": np.nan, "end": np.nan, "motion": 1}
    scalars["tolerance"] = _PIXEL_TOLERANCE if _are_pixels(sets) else _EXACT
    fields = [(name, "<f4") for name in scalars]
    long_codes = np.empty(len(sets), fields + [(k, "<f4", x.shape[1:]) for k, x in vectors.items()])
    for name, values in (scalars | vectors).items():
        long_codes[name] = values
    return long_codes


def _looks(sets: data.Sets, some: slice) -> Float[np.ndarray, "n _"]:
    if not isinstance(sets, data.ImageSets):
        return sets.matrices[some][:, *np.triu_indices(sets.features)]  # type: ignore[misc]
    steps = (2 * np.arange(_FRAMES) + 1) * sets.lengths[some, None] // (2 * _FRAMES)
    frames = sets.frames[sets.offsets[some, None] + steps].reshape(len(steps), _FRAMES, -1)
    both = np.stack([frames.mean(1, np.float64), frames.std(1, np.float64)], 1)
    if _are_pixels(sets):  # brightness and contrast do not matter, and nor does faint noise
        both[:, 1] = np.maximum(both[:, 1], 2)
        both = unit(both - both.mean(-1, keepdims=True))
    return both.reshape(len(both), -1)


def _are_pixels(sets: data.Sets) -> bool:
    return isinstance(sets, data.ImageSets) and sets.frames.dtype == np.uint8


def _within(x: Float[np.ndarray, "n _"], width: int) -> Float[np.ndarray, "n _"]:
    return x if x.shape[1] <= width else sketch(x, width)
