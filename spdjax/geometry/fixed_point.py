"""The iteration behind the means that have no closed form, differentiated at its limit."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax._meshes import varying_like, varying_together
from spdjax._rules import with_rule
from spdjax.linalg import sym
from spdjax.linalg.factorisations import cholesky, inverse
from spdjax.linalg.products import average, sandwich

Step = Callable[[Array, Array, Array], Array]  # (mean, matrices, weights) ↦ a better mean
Mean = Callable[[Float[Array, "n d d"], Float[Array, " n"]], Float[Array, "d d"]]
Solver = Callable[[Callable[[Array], Array], Array], Array]  # (A, b) ↦ A⁻¹b

_MOST_STEPS = 1000


class Equation(NamedTuple):
    """What defines a mean, and how to invert its derivative with respect to that mean."""

    residual: Step  # This is zero at the mean.
    solve: Solver
    solve_transposed: Solver


def limit(step: Step, order: int, equation: Callable[..., Equation] | None = None) -> Mean:
    """The mean that `step` converges to, starting from the arithmetic mean.

    Each step raises the error to the power `order`, which tells when to stop.

    The mean's derivatives come from the implicit function theorem. By default the equation is
    mean = step(mean), and `equation(mean, matrices, weights)` gives another.
    """

    def settle(x: Array, weights: Array) -> Array:
        def change(old: Array, new: Array) -> Array:
            return jnp.linalg.norm(sandwich(inverse(cholesky(old)), new - old)) / len(old) ** 0.5

        return _iterate(lambda m: sym(step(m, x, weights)), average(x, weights), change, order)

    def rule(data: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple[Array, Array]:
        mean = find(*data)
        residual, *solvers = (equation or partial(_fixed, step))(*lax.stop_gradient((mean, *data)))
        _, push = jax.jvp(partial(residual, mean), data, changes)
        _, slope = jax.linearize(lambda m: residual(sym(m), *data), mean)
        return mean, -lax.custom_linear_solve(slope, push, *solvers)

    find = with_rule(settle, rule)
    return lambda x, weights: find(*varying_together(x, weights))


def _fixed(step: Step, mean: Array, *_: Array) -> Equation:
    """The step contracts, so its derivative's equation yields to the same kind of iteration."""

    def solve(whiten: Array, slope: Callable[[Array], Array], b: Array) -> Array:
        def change(old: Array, new: Array) -> Array:
            moved, size = sandwich(whiten, new - old), sandwich(whiten, new)
            return jnp.abs(moved).max() / jnp.abs(size).max()

        return _iterate(lambda e: sym(e + b - slope(e)), sym(b), change, 1)

    root = cholesky(mean)
    return Equation(
        lambda m, *data: m - sym(step(m, *data)),
        partial(solve, inverse(root)),
        partial(solve, root.T),
    )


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

    infinity, count = varying_like((jnp.full((), jnp.inf, start.dtype), jnp.int32(0)), start)
    return lax.while_loop(unsettled, advance, (start, infinity, infinity, count))[0]
