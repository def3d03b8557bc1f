"""Supervised discrete hashing (Shen, Shen, Liu and Shen 2015)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float32, PRNGKeyArray, UInt8

from spdjax import codes
from spdjax.encoders.base import THREADS, Centred, VectorEncoder, Vectors, as_vectors, map_centred
from spdjax.encoders.fitting import MAX_ROWS, Fit, Rounds, sample
from spdjax.linalg import matmul
from spdjax.linalg.products import squared_distances
from spdjax.threads import parallel_map, slices

CLASSIFIER_RIDGE = 1.0  # λ
FEATURE_WEIGHT = 1e-5  # ν
FEATURE_RIDGE = 0.01
SWEEPS = 10


class SDH(VectorEncoder, tag="spdjax/SDH"):
    """The signs of a kernel regression onto codes that predict the labels linearly."""

    anchors: Float32[Array, "anchors columns"]
    width: Float32[Any, ""]  # the features are exp(−squared distance / width), and a constant
    weights: Float32[Any, "anchors+1 bits"]

    @property
    def bits(self) -> int:
        return self.weights.shape[1]

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray,
        x: Vectors,
        labels: Any,
        bits: int = 64,
        *,
        anchors: int = 1000,
        rounds: int = 5,
    ) -> tuple["SDH", Rounds]:
        """`labels` has a class for each row, or is a 0/1 matrix of rows by classes.

        The loss is (‖Y − BW‖² + λ‖W‖² + ν‖B − ΦP‖²) / rows.
        """
        anchor_key, row_key, start_key = jax.random.split(key, 3)
        vectors, labels = as_vectors(x), np.asarray(labels)
        _check_labels(labels, len(vectors))
        chosen = sample(anchor_key, vectors, most=max(anchors, 2))
        rows: Any = slice(None)
        if len(vectors) > MAX_ROWS:
            rows = np.asarray(jax.random.permutation(row_key, len(vectors))[:MAX_ROWS])
        width = 2 * np.vecdot(chosen.x, chosen.x).mean()  # the mean squared distance between rows
        kernel = SDH(chosen.mean, chosen.x[:anchors], width, weights=None)  # gives the features
        features, labels = np.asarray(map_centred(_features, kernel, vectors[rows])), labels[rows]
        targets = labels if labels.ndim == 2 else np.unique(labels) == labels[:, None]
        factor = _gram_factor(features)
        weights, loss = _learn(start_key, features, factor, np.float32(targets), bits, rounds)
        return kernel.replace(weights=weights), Rounds(loss)

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        return codes.from_signs(matmul(_features(self, x), self.weights))


def _check_labels(labels: np.ndarray, rows: int) -> None:
    if labels.ndim not in (1, 2) or len(labels) != rows:
        raise ValueError(f"{rows} rows need {rows} labels, but labels has shape {labels.shape}")
    bad = ~np.isin(labels, (0, 1)).all(1) if labels.ndim == 2 else labels != labels
    if bad.any():
        raise ValueError(
            f"row {bad.argmax()} has the label {labels[bad.argmax()]}: pass one class for each "
            "row, with shape (rows,), or a 0/1 matrix of rows by classes"
        )
    if (labels == labels[:1]).all():
        raise ValueError(f"SDH needs at least 2 classes, but all {rows} labels are the same")


def _features(kernel: SDH, x: Centred) -> Float32[Array, "rows anchors+1"]:
    similarities = jnp.exp(-squared_distances(x, kernel.anchors) / kernel.width)
    return jnp.pad(similarities, ((0, 0), (0, 1)), constant_values=1)


def _gram_factor(
    features: Float32[np.ndarray, "rows features"],
) -> Float32[np.ndarray, "features features"]:
    """The Cholesky factor of ΦᵀΦ + ridge, which is too badly conditioned to form in float32."""

    def gram(rows: slice) -> Any:
        parts = (features[some].astype(float) for some in slices(rows.stop, 2048, rows.start))
        return sum(part.T @ part for part in parts)

    total = sum(parallel_map(gram, slices(len(features), -(-len(features) // THREADS))))
    return np.linalg.cholesky(total + FEATURE_RIDGE * np.eye(features.shape[1])).astype(np.float32)


@partial(jax.jit, static_argnums=(4, 5))
def _learn(
    key: PRNGKeyArray,
    features: Float32[Array, "rows features"],
    factor: Float32[Array, "features features"],
    targets: Float32[Array, "rows classes"],
    bits: int,
    rounds: int,
) -> tuple[Float32[Array, "features bits"], Float32[Array, " rounds"]]:
    def regress(b: Float32[Array, "bits rows"]) -> tuple[Array, Array, Array]:
        gram = matmul(b, b.T) + CLASSIFIER_RIDGE * jnp.eye(bits, dtype=jnp.float32)
        w = jnp.linalg.solve(gram, matmul(b, targets))
        p = cho_solve((factor, True), matmul(b, features).T)
        return w, p, matmul(features, p).T

    def step(state: tuple, _: None) -> tuple[tuple, Array]:
        before, (w, p, fitted) = state
        b = _descend(before, matmul(w, targets.T) + FEATURE_WEIGHT * fitted, matmul(w, w.T))
        w, p, fitted = lax.cond((b != before).any(), regress, lambda _: (w, p, fitted), b)
        loss = jnp.square(targets - matmul(b.T, w)).sum() + CLASSIFIER_RIDGE * jnp.square(w).sum()
        loss += FEATURE_WEIGHT * jnp.square(b - fitted).sum()
        return (b, (w, p, fitted)), loss / len(targets)

    # Start from class codes in which each bit halves the classes. With few rows, a random code for
    # each row would already fit Y, and the descent would never move.
    class_codes = jax.random.normal(key, (bits, targets.shape[1]), jnp.float32)
    class_codes -= jnp.median(class_codes, axis=1, keepdims=True)
    start = jnp.where(matmul(class_codes, targets.T) >= 0, jnp.float32(1), -1)
    (_, (_, weights, _)), loss = lax.scan(step, (start, regress(start)), length=rounds)
    return weights, loss


def _descend(
    b: Float32[Array, "bits rows"],
    q: Float32[Array, "bits rows"],
    coupling: Float32[Array, "bits bits"],
) -> Float32[Array, "bits rows"]:
    """Give each bit in turn its best value, until a sweep changes nothing."""
    others = jnp.fill_diagonal(coupling, 0, inplace=False)

    def update(k: Array, b: Array) -> Array:
        return b.at[k].set(jnp.where(q[k] >= matmul(others[k], b), jnp.float32(1), -1))

    def sweep(state: tuple) -> tuple:
        count, _, before = state
        after = lax.fori_loop(0, len(b), update, before)
        return count + 1, (after != before).any(), after

    return lax.while_loop(lambda state: (state[0] < SWEEPS) & state[1], sweep, (0, True, b))[2]
