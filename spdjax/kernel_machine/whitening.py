"""Fitting an `Embedding`: the directions in which the training sets' mean matrix is white."""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Float, Int

from spdjax import data
from spdjax.kernel_machine import ridges
from spdjax.kernel_machine.embedding import RIDGE_FRACTION, Embedding
from spdjax.linalg.pooling import RIDGE
from spdjax.recipes import units
from spdjax.recipes.training_data import TrainingData


def candidates(
    training: TrainingData, rows: Int[np.ndarray, " m"], width: int, with_mean: bool
) -> Iterator[tuple[Embedding, Float[np.ndarray, "m features"]]]:
    """Yield each embedding to try, with the vectors that it gives for the sets at `rows`.

    They differ in whether a set's mean frame counts, and in whether its trace does.
    """
    for embedding in _fitted(training, rows, width, with_mean):
        z = training.collect(embedding.of, rows)
        yield embedding, z
        yield embedding.replace(scale_weight=0.0), np.pad(z[:, :-1], [(0, 0), (0, 1)])


def _fitted(
    training: TrainingData, rows: Int[np.ndarray, " m"], width: int, with_mean: bool
) -> Iterator[Embedding]:
    """Embeddings that whiten the mean matrix at `rows`, in its `width` main directions."""
    weights, dtype = training.weights[rows], _precision(training.sets)
    means, variances = training.collect(units.means_and_variances, rows).swapaxes(0, 1)
    replaces_ridge = ridges.ridge_hides_a_feature(training, rows, variances)
    less_ridge = replaces_ridge and isinstance(training.sets, data.Matrices)
    variances = ridges.without_ridge(variances) if less_ridge else variances
    usual = _typical(variances, weights)
    if with_mean:  # a feature that no set changes may still differ between the sets
        usual = np.where(usual > 0, usual, units.variance(means, weights))
    if not usual.any():
        raise ValueError("every set has a covariance of zero, so there is nothing to learn from")
    scales, origin = units.scales(usual, dtype), np.average(means, 0, weights)
    totals, offsets = variances @ scales**2, (means - origin) * scales
    least = float(np.min(totals / len(scales), where=totals > 0, initial=1))
    for mean_weight in (0.0, 1.0) if with_mean else (0.0,):
        traces = totals + mean_weight * np.sum(offsets**2, 1)
        if not traces.any():
            continue
        used = weights * (traces > 0) / (weights @ (traces > 0))
        traces = np.where(traces > 0, traces, 1)
        shape = _covariance_sum(training, rows, used / traces, scales, less_ridge)
        shape += mean_weight * (offsets.T * used / traces) @ offsets
        basis = _whitening(shape, width) * np.exp(-used @ np.log(traces) / 2)
        kept_origin = origin.astype(dtype) if with_mean else None
        fields = kept_origin, mean_weight, 1.0, scales.astype(dtype), least, replaces_ridge
        yield Embedding(basis.astype(dtype), *fields)


def _typical(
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


def _precision(sets: data.Sets) -> np.dtype:
    """The type that the sets are pooled in."""
    double = sets[0].dtype == np.float64
    return jax.dtypes.canonicalize_dtype(np.float64 if double else np.float32)


def _covariance_sum(
    training: TrainingData,
    rows: Int[np.ndarray, " m"],
    factors: Float[np.ndarray, " m"],
    scales: Float[np.ndarray, " d"],
    less_ridge: bool,
) -> Float[np.ndarray, "d d"]:
    """Σ factor·X over the sets at `rows` in all processes, with X in the scaled units."""
    d = len(scales)
    total = np.zeros((d, d))
    own = iter(factors[training.holds(rows)])
    for part in training.parts(rows):
        if isinstance(part, data.Matrices):
            matrix = sum(next(own) * matrix.astype(float) for matrix in part)
            matrix -= less_ridge * ridges.ridge_of(np.trace(matrix), d) * np.eye(d)
            total += matrix * scales * scales[:, None]
        else:
            stacked = np.concatenate([_deviations(frames, scales, next(own)) for frames in part])
            total += stacked.T @ stacked
    total = np.sum(training.gather(total), 0)
    if less_ridge or isinstance(training.sets, data.ImageSets):
        total += np.diag(RIDGE_FRACTION * RIDGE * np.trace(total) * (scales > 0))
    return total


def _deviations(frames: np.ndarray, scales: np.ndarray, factor: float) -> Float[np.ndarray, "n d"]:
    """F with FᵀF equal to `factor` times the covariance of the scaled frames."""
    frames = units.values(frames)
    changes = np.subtract(frames, frames[0], dtype=np.result_type(frames, np.float32))
    changes -= changes.mean(0)
    changes *= (scales * np.sqrt(factor / max(len(frames) - 1, 1))).astype(changes.dtype)
    return changes


def _whitening(mean: Float[np.ndarray, "d d"], width: int) -> Float[np.ndarray, "d k"]:
    """A with AᵀMA = I, on at most `width` directions: those in which M is more than rounding."""
    factors = np.ones(len(mean))
    if width == len(mean):  # all directions are wanted, so the mean's size must not hide any
        factors = np.where(mean.diagonal() > 0, mean.diagonal(), 1) ** -0.5
    values, vectors = np.linalg.eigh(mean * factors * factors[:, None])
    kept = np.flatnonzero(values > 1e-6 * values[-1])[-width:]
    return factors[:, None] * vectors[:, kept] / np.sqrt(values[kept])
