"""What the default recipe measures of each feature, so that the features' units do not matter.

All of it runs on the host in double precision, where no ratio of units overflows.
"""

import math

import numpy as np
from jaxtyping import Float, Int

from spdjax import data
from spdjax.linalg.pooling import RIDGE
from spdjax.recipes.training_data import Share

_PROBES = 12  # the matrices that are searched for the usual ridge
_ROUNDING = 1e-5  # of a ridge that has been subtracted
_RANGE = 1e-36, 1e36  # of the variances that single precision can pool


def values(frames: np.ndarray) -> Float[np.ndarray, "frames d"]:
    """Frames as they are pooled: flat, with pixels divided by 255."""
    flat = frames.reshape(len(frames), math.prod(frames.shape[1:]))
    return flat / np.float32(255) if flat.dtype == np.uint8 else flat


def means_and_variances(sets: data.Sets) -> Float[np.ndarray, "n 2 d"]:
    """Of each feature in each set. A constant feature has a variance of exactly 0."""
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


def spread(
    x: Float[np.ndarray, "n d"], weights: Float[np.ndarray, " n"]
) -> Float[np.ndarray, " d"]:
    """The weighted variance of each column, which is exactly 0 for a constant one."""
    changes = x - x[0]
    return np.average((changes - np.average(changes, 0, weights)) ** 2, 0, weights)


def typical(
    variances: Float[np.ndarray, "n d"], weights: Float[np.ndarray, " n"]
) -> Float[np.ndarray, " d"]:
    """Each feature's variance in a set of the usual size, or 0 if it never varies.

    Sets are brought to one size before they are averaged, so that no loud set decides the result.
    """
    varying = variances.any(1)
    if not varying.any():
        return np.zeros(variances.shape[1])
    variances, weights = variances[varying], weights[varying]
    counts = np.maximum(weights @ (variances > 0), np.finfo(float).tiny)
    usual = weights @ variances / counts
    for _ in range(3):
        sizes = np.mean(variances[:, usual > 0] / usual[usual > 0], 1)
        usual = (weights / sizes) @ variances / counts
        usual *= np.exp(np.average(np.log(sizes), weights=weights))
    return usual


def scales(variances: Float[np.ndarray, " d"], dtype: np.dtype) -> Float[np.ndarray, " d"]:
    """The factors that give each feature a variance of 1, and 0 for those that have none."""
    outside = (variances > 0) & ((variances < _RANGE[0]) | (variances > _RANGE[1]))
    for feature in np.flatnonzero(outside & (dtype == np.float32))[:1]:
        raise ValueError(
            f"feature {feature} has a variance of {variances[feature]:.3g}, which is beyond "
            "float32: rescale it"
        )
    return np.where(variances > 0, variances, np.inf) ** -0.5


def ridge_of(trace: np.ndarray, width: int) -> np.ndarray:
    """The usual ridge, from the trace of a matrix that includes it."""
    return trace / (width + 1 / RIDGE)


def without_ridge(variances: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    """The variances of matrices that include the usual ridge, less that ridge."""
    ridge = ridge_of(variances.sum(1, keepdims=True), variances.shape[1])
    return np.where(variances > (1 + _ROUNDING) * ridge, variances - ridge, 0)


def ridge_hides_a_feature(
    share: Share, rows: Int[np.ndarray, " m"], variances: Float[np.ndarray, "m d"]
) -> bool:
    """Whether the sets' matrices include the usual ridge, and it exceeds some feature's variance.

    That ridge is a share of the trace, so it depends on the units. Matrices show that they include
    it by their least eigenvalue, which is the ridge or a little more in every one of them.
    """
    of_matrices = isinstance(share.sets, data.Matrices)
    own = share.weights[rows] @ (without_ridge(variances) if of_matrices else variances)
    if not (own < RIDGE * own.sum()).any():
        return False
    if not of_matrices:
        return True
    candidates = rows[variances.any(1)]
    least = share.collect(_least_over_ridge, candidates[:: len(candidates) // _PROBES + 1])
    return bool(((least > 0.99) & (least < 2)).all())


def _least_over_ridge(sets: data.Matrices) -> Float[np.ndarray, " n"]:
    eigenvalues = np.linalg.eigvalsh(sets.matrices.astype(float))
    return eigenvalues[:, 0] / ridge_of(eigenvalues.sum(1), sets.features)
