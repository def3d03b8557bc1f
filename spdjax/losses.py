"""The three terms of SPDHNet's loss, and a loss that draws codes to their classes' centres.

Rows where `mask` is false count for nothing.
"""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from spdjax.linalg import matmul

Reduction = Literal["mean", "sum"]

_SHARPNESS = 8  # A code that equals its centre gets this logit.


def classification(
    logits: Float[Array, "n classes"],
    labels: Int[Array, " n"],
    mask: Bool[Array, " n"] | None = None,
) -> Float[Array, ""]:
    """The mean cross-entropy."""
    terms = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.asarray(labels))
    return _reduce(terms, mask, "mean")


def pairwise(
    features: Float[Array, "n bits"],
    labels: Int[Array, " n"],
    mask: Bool[Array, " n"] | None = None,
    reduction: Reduction = "mean",
) -> Float[Array, ""]:
    """softplus(bᵢᵀbⱼ) − sᵢⱼ·bᵢᵀbⱼ over the pairs i < j, with sᵢⱼ = 1 for equal labels."""
    labels = jnp.asarray(labels)
    if labels.shape != features.shape[:1]:
        raise ValueError(f"{len(features)} codes do not match labels of shape {labels.shape}")
    inner = matmul(features, features.T)
    pairs = ~jnp.tri(len(features), dtype=bool)
    if mask is not None:
        pairs = pairs * jnp.outer(jnp.asarray(mask), jnp.asarray(mask))
    terms = jax.nn.softplus(jnp.where(labels[:, None] == labels, -inner, inner))
    return _reduce(terms, pairs, reduction)


def quantisation(
    features: Float[Array, "n bits"],
    mask: Bool[Array, " n"] | None = None,
    reduction: Reduction = "sum",
) -> Float[Array, ""]:
    """‖ |bᵢ| − 1 ‖₁ over the rows."""
    return _reduce(jnp.abs(jnp.abs(features) - 1).sum(-1), mask, reduction)


def central(
    features: Float[Array, "n bits"],
    labels: Int[Array, " n"],
    centres: Float[ArrayLike, "classes bits"],
    mask: Bool[Array, " n"] | None = None,
) -> Float[Array, ""]:
    """Draws each row to its class's centre, and away from the others. See `class_centres`.

    It is the mean squared difference from that centre, plus the cross-entropy of logits in
    proportion to the inner products with all the centres.
    """
    centres = jnp.asarray(centres, features.dtype)
    if centres.shape[1:] != features.shape[1:]:
        raise ValueError(f"centres of shape {centres.shape} do not fit codes of {features.shape}")
    own = matmul(jax.nn.one_hot(labels, len(centres), dtype=centres.dtype), centres)
    logits = _SHARPNESS * matmul(features, centres.T) / centres.shape[1]
    squares = _reduce(jnp.mean((features - own) ** 2, -1), mask, "mean")
    return squares + classification(logits, labels, mask)


def class_centres(classes: int, bits: int, seed: int = 0) -> Float[np.ndarray, "classes bits"]:
    """A code of ±1 for each class, far from the others.

    The codes start at random. Each in turn then flips the bit that most lowers Σ exp(cᵢᵀcⱼ / 4).
    """
    centres = np.random.default_rng(seed).choice([-1.0, 1.0], (classes, bits))
    for _ in range(bits):
        for row, centre in enumerate(centres):
            overlaps = centres @ centre
            overlaps[row] = -np.inf
            weights = np.exp((overlaps - overlaps.max()) / 4)
            crowding = weights @ centres * centre
            if crowding.max() > np.tanh(1 / 4) * weights.sum():
                centre[crowding.argmax()] *= -1
    return centres


def _reduce(terms: Array, mask: Array | None, reduction: Reduction) -> Float[Array, ""]:
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean' or 'sum', not {reduction!r}")
    if mask is not None:  # A mask of numbers weighs the terms.
        terms, mask = terms * jnp.asarray(mask, terms.dtype), jnp.asarray(mask, bool)
    total = jnp.sum(terms, where=mask)
    count = terms.size if mask is None else jnp.maximum(jnp.sum(mask, dtype=terms.dtype), 1)
    return total if reduction == "sum" else total / count
