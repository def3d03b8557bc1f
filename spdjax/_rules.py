"""Custom derivatives that stay right when JAX differentiates them again."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

Function = Callable[..., Any]


def with_rule(fn: Function, rule: Function, symbolic_zeros: bool = False) -> Function:
    """`fn` as a `jax.custom_jvp` with this rule, made safe under `vmap` and `scan`."""

    def pinned(fn: Function) -> Function:
        # JAX assumes that `vmap` leaves its axis at the same place in a function and its rule. This
        # reshaping changes nothing, but makes `vmap` put its axis first.
        return lambda *xs: jax.tree.map(lambda y: lax.squeeze(y[None], [0]), fn(*xs))

    ruled = jax.custom_jvp(pinned(fn))
    ruled.defjvp(pinned(rule), symbolic_zeros=symbolic_zeros)
    return protected(ruled)


def protected(ruled: Function) -> Function:
    """A `jax.custom_jvp` that keeps its rule inside a `scan`.

    When JAX 0.10 differentiates a scan, it silently drops the rules left in the body, and a second
    derivative comes out wrong. It leaves a checkpoint alone, and this one recomputes nothing.
    """
    everything = jax.checkpoint_policies.everything_saveable
    return jax.checkpoint(ruled, prevent_cse=False, policy=everything)


def differentiated_as(plain: Function, route: Function) -> Function:
    """`route`, with the derivatives of `plain`, which has the same value."""
    return with_rule(route, lambda primals, tangents: jax.jvp(plain, primals, tangents))


def self_adjoint(linear: Callable[[Array], Array], x: Array) -> Array:
    """`linear(x)`, for a map that is its own transpose.

    JAX forgets a custom rule that it transposes, but it keeps a symmetric linear system whole. So
    this solves v − linear(u) = 0 and u = x, and returns v.
    """

    def system(unknown: Array) -> Array:
        u, v = unknown
        return jnp.stack([v - linear(u), u])

    def solve(_: Function, given: Array) -> Array:
        gap, u = given
        return jnp.stack([u, gap + linear(u)])

    given = jnp.stack([jnp.zeros_like(x), x])
    return lax.custom_linear_solve(system, given, solve, symmetric=True)[1]
