"""Optax transformations that keep Stiefel weights orthonormal, and treat other weights as usual.

A weight is a Stiefel weight if its name is `stiefel`, or if `mask` says so. These transformations
return the move to the retracted point, so they own the learning rate and come last in a chain.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from spdjax.linalg import stiefel
from spdjax.linalg.products import add_identity, floating, gram

Mask: TypeAlias = PyTree[bool] | Callable[[optax.Params], PyTree[bool]] | None

_MOST_ERROR = 0.02  # An entry of WᵀW may be this far off, which allows for bfloat16's rounding.


def stiefel_sgd(
    learning_rate: optax.ScalarOrSchedule,
    momentum: float | None = None,
    *,
    nesterov: bool = False,
    stiefel_scale: float = 1.0,
    weight_decay: float = 0.0,
    decay_mask: Mask = None,
    mask: Mask = None,
) -> optax.GradientTransformation:
    """Riemannian SGD with the QR retraction. The last four arguments are `stiefel_adam`'s."""
    tx = optax.chain(
        optax.add_decayed_weights(weight_decay, _for_optax(decay_mask)),
        optax.identity() if momentum is None else _on_stiefel(stiefel.project, mask),
        optax.sgd(learning_rate, momentum, nesterov),
        _on_stiefel(lambda w, step: _move(w, stiefel_scale * step), mask),
    )
    return _with_checked_mask(tx, mask, weight_decay if decay_mask is None else 0.0)


def stiefel_adam(
    learning_rate: optax.ScalarOrSchedule,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    *,
    stiefel_scale: float = 1.0,
    weight_decay: float = 0.0,
    decay_mask: Mask = None,
    mask: Mask = None,
) -> optax.GradientTransformation:
    """AdamW on the tangent gradients, with each step projected and retracted.

    Args:
        stiefel_scale: Multiplies the learning rate of the Stiefel weights.
        weight_decay: Shrinks the weights that are not Stiefel weights.
        decay_mask: True at the weights that decay, like the `mask` of `optax.adamw`.
        mask: True at the Stiefel weights, which must start orthonormal. By default they are the
            weights named `stiefel`.
    """
    tx = optax.chain(
        _on_stiefel(stiefel.project, mask),
        optax.adamw(
            learning_rate, b1, b2, eps, weight_decay=weight_decay, mask=_for_optax(decay_mask)
        ),
        _on_stiefel(lambda w, step: _move(w, stiefel_scale * step), mask),
    )
    return _with_checked_mask(tx, mask, weight_decay if decay_mask is None else 0.0)


def stiefel_mask(params: optax.Params) -> PyTree[bool]:
    """True at the weights named `stiefel`."""
    return jax.tree.map_with_path(lambda path, _: _names(path)[-1:] == ("stiefel",), params)


def _names(path: tuple[Any, ...]) -> tuple[str, ...]:
    """The keys on a path, without the last "value" that NNX and partitioned weights add."""
    keys = path[:-1] if path[-1:] == (jax.tree_util.GetAttrKey("value"),) else path
    text = jax.tree_util.keystr(keys, simple=True, separator="/")
    return tuple(text.split("/")) if keys else ()


def _marks(mask: Mask, params: optax.Params) -> PyTree[bool]:
    """The mask's value at each weight. Only the keys must match, so a dict fits a `FrozenDict`."""
    tree = mask(params) if callable(mask) else mask
    given = {_names(path): mark for path, mark in jax.tree.leaves_with_path(tree)}

    def mark(path: tuple[Any, ...], _: Array) -> bool:
        names = _names(path)
        for depth in range(len(names) + 1):
            if names[:depth] in given:
                return given[names[:depth]]
        raise ValueError(f"the mask has no entry for the weight {'/'.join(names)}")

    return jax.tree.map_with_path(mark, params)


def _for_optax(mask: Mask) -> Mask:
    return None if mask is None else partial(_marks, mask)


def _move(w: Float[Array, "... d k"], step: Float[Array, "... d k"]) -> Float[Array, "... d k"]:
    """The update that takes `w` along the manifold. A zero step leaves it exactly as it is."""
    return jnp.where(step.any(), stiefel.step(w, step) - w, 0)


def _on_stiefel(fn: Callable[[Array, Array], Array], mask: Mask) -> optax.GradientTransformation:
    """Replace the update u of each Stiefel weight w by `fn(w, u)`, in float32 or better."""

    def apply(marked: bool, w: Array, update: Array) -> Array:
        if not marked:
            return update
        if w.ndim < 2 or w.shape[-2] < w.shape[-1]:
            raise ValueError(f"a Stiefel weight must be (..., d, k) with d ≥ k, not {w.shape}")
        return fn(floating(w), floating(update)).astype(update.dtype)

    def transform(updates: optax.Updates, params: optax.Params | None) -> optax.Updates:
        if params is None:
            raise ValueError(
                "Stiefel optimisers need the weights: call update(grads, state, params)"
            )
        marks = stiefel_mask(params) if mask is None else _marks(mask, params)
        return jax.tree.map(apply, marks, params, updates)

    return optax.stateless(transform)


def _with_checked_mask(
    tx: optax.GradientTransformation, mask: Mask, unmasked_decay: float
) -> optax.GradientTransformation:
    """`tx`, whose `init` refuses a `mask` that was meant for the decay, as in `optax.adamw`."""

    def check(names: tuple[str, ...], error: float, decay: float) -> None:
        # A Flax kernel may start orthonormal by its initialiser, without being meant to stay so.
        if error > _MOST_ERROR or (decay and names[-1:] == ("kernel",)):
            raise ValueError(
                f"mask would force the weight {'/'.join(names)!r} to be orthonormal: mask marks "
                "Stiefel weights, which start orthonormal, and decay_mask marks those that decay"
            )

    def visit(path: tuple[Any, ...], marked: bool, w: Array) -> None:
        names = _names(path)
        if marked and names[-1:] != ("stiefel",):
            error = jnp.abs(add_identity(gram(floating(w)), -1)).max() if w.ndim > 1 else jnp.inf
            if isinstance(error, jax.core.Tracer):
                jax.debug.callback(partial(check, names), error, unmasked_decay)
            else:
                check(names, float(error), unmasked_decay)

    def init(params: optax.Params) -> optax.OptState:
        if mask is not None:
            jax.tree.map_with_path(visit, _marks(mask, params), params)
        return tx.init(params)

    return tx._replace(init=init)
