"""The three terms of SPDHNet's loss. Rows where `mask` is false count for nothing."""

from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from spdjax.linalg import matmul

Reduction = Literal["mean", "sum"]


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


def _reduce(terms: Array, mask: Array | None, reduction: Reduction) -> Float[Array, ""]:
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean' or 'sum', not {reduction!r}")
    if mask is not None:  # numbers in place of true weigh the terms
        terms, mask = terms * jnp.asarray(mask, terms.dtype), jnp.asarray(mask, bool)
    total = jnp.sum(terms, where=mask)
    count = terms.size if mask is None else jnp.maximum(jnp.sum(mask, dtype=terms.dtype), 1)
    return total if reduction == "sum" else total / count
