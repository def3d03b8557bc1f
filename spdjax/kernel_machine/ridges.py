"""Finding and removing the ridge that `data.covariances` adds to a matrix's diagonal.

That ridge has nothing to do with ridge regression.
"""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from spdjax import data
from spdjax.linalg.pooling import RIDGE
from spdjax.recipes import TrainingData

_PROBES = 12  # the number of matrices that are searched for a ridge
_ROUNDING = 1e-5  # subtracting a ridge may leave this fraction of it behind


def ridge_of(trace: Float[Any, "..."], width: int) -> Float[Any, "..."]:
    """The usual ridge, from the trace of a matrix that includes it."""
    return trace / (width + 1 / RIDGE)


def without_ridge(variances: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    """The variances of matrices that include the usual ridge, less that ridge."""
    ridge = ridge_of(variances.sum(1, keepdims=True), variances.shape[1])
    return np.where(variances > (1 + _ROUNDING) * ridge, variances - ridge, 0)


def ridge_hides_a_feature(
    training: TrainingData, rows: Int[np.ndarray, " m"], variances: Float[np.ndarray, "m d"]
) -> bool:
    """Whether the sets' matrices include the usual ridge, and it exceeds some feature's variance.

    The ridge is a fraction of the trace, so it depends on the units. Matrices are taken to include
    it if the least eigenvalue of each is that ridge, or a little more.
    """
    of_matrices = isinstance(training.sets, data.Matrices)
    own = training.weights[rows] @ (without_ridge(variances) if of_matrices else variances)
    if not (own < RIDGE * own.sum()).any():
        return False
    if not of_matrices:
        return True
    candidates = rows[variances.any(1)]
    least = training.collect(_least_over_ridge, candidates[:: len(candidates) // _PROBES + 1])
    return bool(((least > 0.99) & (least < 2)).all())


def _least_over_ridge(sets: data.Matrices) -> Float[np.ndarray, " n"]:
    eigenvalues = np.linalg.eigvalsh(sets.matrices.astype(float))
    return eigenvalues[:, 0] / ridge_of(eigenvalues.sum(1), sets.features)
