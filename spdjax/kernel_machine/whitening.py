"""Fitting an `Embedding`: the directions in which the training sets' mean matrix is white."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
from jaxtyping import Float

from spdjax import data
from spdjax.kernel_machine.embedding import RIDGE_FRACTION, Embedding, ridge_of
from spdjax.linalg.pooling import RIDGE
from spdjax.recipes import units
from spdjax.recipes.sample import Sample

_PROBES = 12  # the number of matrices that are searched for the usual ridge
_ROUNDING = 1e-5  # subtracting that ridge may leave this fraction of it behind


def candidates(
    sample: Sample, width: int, with_mean: bool
) -> Iterator[tuple[Embedding, Float[np.ndarray, "m features"]]]:
    """Yield each embedding to try, with the vectors that it gives for the sample.

    Each whitens the sample's mean matrix, in its `width` main directions. They differ in whether a
    set's mean frame counts, and in whether its trace does.
    """
    weights, sets = sample.weights, sample.training.sets
    dtype = jax.dtypes.canonicalize_dtype(np.float64 if sets[0].dtype == np.float64 else np.float32)
    means, variances = sample.collect(units.means_and_variances).swapaxes(0, 1)
    replaces_ridge = _ridge_hides_a_feature(sample, variances)
    less_ridge = replaces_ridge and isinstance(sets, data.Matrices)
    variances = _without_ridge(variances) if less_ridge else variances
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
        shape = sample.total(partial(_covariance_sum, scales, less_ridge), used / traces)
        if less_ridge or isinstance(sets, data.ImageSets):
            shape += np.diag(RIDGE_FRACTION * RIDGE * np.trace(shape) * (scales > 0))
        shape += mean_weight * (offsets.T * used / traces) @ offsets
        basis = _whitening(shape, width) * np.exp(-used @ np.log(traces) / 2)
        kept_origin = origin.astype(dtype) if with_mean else None
        fields = kept_origin, mean_weight, 1.0, scales.astype(dtype), least, replaces_ridge
        embedding = Embedding(basis.astype(dtype), *fields)
        z = sample.collect(embedding.of)
        yield embedding, z
        yield embedding.replace(scale_weight=0.0), np.pad(z[:, :-1], [(0, 0), (0, 1)])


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


def _ridge_hides_a_feature(sample: Sample, variances: Float[np.ndarray, "m d"]) -> bool:
    """Whether the sets' matrices include the usual ridge, and it exceeds some feature's variance.

    That is the ridge of `data.covariances`. It is a fraction of the trace, so it depends on the
    units. Matrices are taken to include it if the least eigenvalue of each is about that large.
    """
    of_matrices = isinstance(sample.training.sets, data.Matrices)
    own = sample.weights @ (_without_ridge(variances) if of_matrices else variances)
    hides = bool((own < RIDGE * own.sum()).any())
    if not (hides and of_matrices):
        return hides
    rows = sample.rows[variances.any(1)]
    probes = sample.training.collect(lambda sets: sets.matrices, rows[:: len(rows) // _PROBES + 1])
    eigenvalues = np.linalg.eigvalsh(probes.astype(float))
    least = eigenvalues[:, 0] / ridge_of(eigenvalues.sum(1), len(own))
    return bool(((least > 0.99) & (least < 2)).all())


def _without_ridge(variances: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    """The variances of matrices that include the usual ridge, less that ridge."""
    ridge = ridge_of(variances.sum(1, keepdims=True), variances.shape[1])
    return np.where(variances > (1 + _ROUNDING) * ridge, variances - ridge, 0)


def _covariance_sum(
    scales: Float[np.ndarray, " d"], less_ridge: bool, sets: data.Sets, factors: np.ndarray
) -> Float[np.ndarray, "d d"]:
    """Σ factor·X over the sets, with X in the scaled units."""
    if isinstance(sets, data.ImageSets):
        pairs = zip(sets, factors, strict=True)
        stacked = np.concatenate([_deviations(frames, scales, factor) for frames, factor in pairs])
        return (stacked.T @ stacked).astype(float)
    total = np.einsum("n,nij->ij", factors, sets.matrices)
    total -= less_ridge * ridge_of(np.trace(total), len(total)) * np.eye(len(total))
    return total * scales * scales[:, None]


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
