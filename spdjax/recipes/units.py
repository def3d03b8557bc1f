"""The size of each feature, which recipes measure so that the features' units do not matter.

All of it runs on the host in double precision, where no ratio of units overflows.
"""

import math

import numpy as np
from jaxtyping import Float

from spdjax import data

_RANGE = 1e-36, 1e36  # single precision can pool variances within this range


def values(frames: np.ndarray) -> Float[np.ndarray, "frames d"]:
    """Frames as they are pooled: flat, with pixels divided by 255."""
    flat = frames.reshape(len(frames), math.prod(frames.shape[1:]))
    return flat / np.float32(255) if flat.dtype == np.uint8 else flat


def means_and_variances(sets: data.Sets) -> Float[np.ndarray, "n 2 d"]:
    """Each feature's mean and variance in each set. A constant one has a variance of exactly 0."""
    moments = np.zeros((len(sets), 2, sets.features))
    if isinstance(sets, data.Matrices):
        moments[:, 1] = np.einsum("nii->ni", sets.matrices).clip(min=0)
        return moments
    for row, frames in enumerate(map(values, sets)):
        changes = np.subtract(frames, frames[0], dtype=float)
        drift = changes.mean(0)
        squares = np.einsum("ij,ij->j", changes, changes) - len(frames) * drift**2
        moments[row] = frames[0] + drift, squares.clip(min=0) / max(len(frames) - 1, 1)
    return moments


def variance(
    x: Float[np.ndarray, "n d"], weights: Float[np.ndarray, " n"]
) -> Float[np.ndarray, " d"]:
    """The weighted variance of each column, which is exactly 0 for a constant one."""
    changes = x - x[0]
    return np.average((changes - np.average(changes, 0, weights)) ** 2, 0, weights)


def scales(variances: Float[np.ndarray, " d"], dtype: np.dtype) -> Float[np.ndarray, " d"]:
    """The factors that give each feature a variance of 1, and 0 for those that have none."""
    outside = (variances > 0) & ((variances < _RANGE[0]) | (variances > _RANGE[1]))
    for feature in np.flatnonzero(outside & (dtype == np.float32))[:1]:
        raise ValueError(
            f"feature {feature} has a variance of {variances[feature]:.3g}, which is beyond "
            "float32: rescale it"
        )
    return np.where(variances > 0, variances, np.inf) ** -0.5
