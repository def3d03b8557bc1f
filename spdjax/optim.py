"""Optax transformations that keep Stiefel weights orthonormal, and treat other weights as usual.

A weight is a Stiefel weight if its name is `stiefel`, or if `mask` says so. These transformations
return the move to the retracted point, so they own the learning rate and come last in a chain.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from spdjax.linalg import stiefel

Mask: TypeAlias = PyTree[bool] | Callable[[optax.Params], PyTree[bool]] | None


def stiefel_sgd(
    learning_rate: optax.ScalarOrSchedule,
    momentum: float | None = None,
    *,
    nesterov: bool = False,
    weight_decay: float = 0.0,
    mask: Mask = None,
) -> optax.GradientTransformation:
    """Riemannian SGD with the QR retraction. Weight decay leaves Stiefel weights alone."""
    return optax.chain(
        optax.add_decayed_weights(weight_decay),
        optax.identity() if momentum is None else _on_stiefel(stiefel.project, mask),
        optax.sgd(learning_rate, momentum, nesterov),
        _on_stiefel(_move, mask),
    )


def stiefel_adam(
    learning_rate: optax.ScalarOrSchedule,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    *,
    weight_decay: float = 0.0,
    mask: Mask = None,
) -> optax.GradientTransformation:
    """AdamW on the tangent gradients, with each step projected and retracted."""
    return optax.chain(
        _on_stiefel(stiefel.project, mask),
        optax.adamw(learning_rate, b1, b2, eps, weight_decay=weight_decay),
        _on_stiefel(_move, mask),
    )


def stiefel_mask(params: optax.Params) -> PyTree[bool]:
    """True at the weights named `stiefel`."""

    def named(path: tuple[Any, ...], _: Array) -> bool:
        names = jax.tree_util.keystr(path, simple=True, separator="/").removesuffix("/value")
        return names.rpartition("/")[2] == "stiefel"  # NNX and partitioned weights add "/value"

    return jax.tree.map_with_path(named, params)


def _move(w: Float[Array, "... d k"], step: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    return jnp.where(step.any(), stiefel.retract(w, stiefel.project(w, step)) - w, 0)


def _on_stiefel(fn: Callable[[Array, Array], Array], mask: Mask) -> optax.GradientTransformation:
    """Replace the update u of each Stiefel weight w by `fn(w, u)`."""

    def apply(w: Array, update: Array) -> Array:
        if w.ndim < 2 or w.shape[-2] < w.shape[-1]:
            raise ValueError(f"a Stiefel weight must be (..., d, k) with d ≥ k, not {w.shape}")
        return fn(w, update)

    def transform(updates: optax.Updates, params: optax.Params | None) -> optax.Updates:
        if params is None:
            raise ValueError(
                "Stiefel optimisers need the weights: call update(grads, state, params)"
            )
        marks = stiefel_mask if mask is None else mask
        marks = marks(params) if callable(marks) else marks
        return jax.tree.map(
            lambda marked, w, u: jax.tree.map(apply, w, u) if marked else u, marks, params, updates
        )

    return optax.stateless(transform)
