"""The iteration behind the means that have no closed form, differentiated at its limit."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax.linalg import sym
from spdjax.linalg.factorisations import cholesky, inverse
from spdjax.linalg.products import average
from spdjax.linalg.sandwiches import sandwich

Step = Callable[[Array, Array, Array], Array]  # (mean, matrices, weights) ↦ a better mean

_MOST_STEPS = 1000


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def settle(
    step: Step, order: int, x: Float[Array, "n d d"], weights: Float[Array, " n"]
) -> Float[Array, "d d"]:
    """The limit of `step` from the arithmetic mean. A step raises the error to `order`."""

    def change(old: Array, new: Array) -> Array:
        return jnp.linalg.norm(sandwich(inverse(cholesky(old)), new - old)) / len(old) ** 0.5

    return _iterate(lambda mean: sym(step(mean, x, weights)), average(x, weights), change, order)


def _iterate(
    update: Callable[[Array], Array],
    start: Array,
    change: Callable[[Array, Array], Array],
    order: int,
) -> Array:
    """Update until the relative `change` is down to rounding, or is small and stops falling."""
    eps = jnp.finfo(start.dtype).eps

    def unsettled(state: tuple) -> Array:
        _, before, last, count = state
        stalled = (last >= before) & (last < eps**0.25)
        return (last**order > 8 * eps) & ~stalled & (count < _MOST_STEPS)

    def advance(state: tuple) -> tuple:
        old, _, last, count = state
        new = update(old)
        return new, last, change(old, new), count + 1

    infinity = jnp.full((), jnp.inf, start.dtype)
    return lax.while_loop(unsettled, advance, (start, infinity, infinity, 0))[0]


def _remember(step: Step, order: int, x: Array, weights: Array) -> tuple[Array, tuple]:
    mean = settle(step, order, x, weights)
    return mean, (mean, x, weights)


def _pull_back(step: Step, order: int, saved: tuple, g: Array) -> tuple[Array, Array]:
    """The implicit function theorem: the adjoint u solves u = g + (∂step/∂mean)ᵀu."""
    _, pull = jax.vjp(lambda mean, *data: sym(step(sym(mean), *data)), *saved)
    root = cholesky(saved[0]).T

    def change(old: Array, new: Array) -> Array:
        return jnp.linalg.norm(sandwich(root, new - old)) / jnp.linalg.norm(sandwich(root, new))

    return pull(_iterate(lambda u: g + pull(u)[0], g, change, order))[1:]


settle.defvjp(_remember, _pull_back)
