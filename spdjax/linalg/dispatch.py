"""Functions of batched matrices that take another route on a CPU."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jaxtyping import Array

from spdjax import compiling
from spdjax.linalg import lanes
from spdjax.threads import CORES

Function = Callable[..., Any]

_FEWEST = 8  # fewer matrices are not worth loading the kernels
_WIDTH_PER_CALL = 24  # 16 matrices in lanes cost about a LAPACK call for each 24 of their width,
_MOST_CALLS = 8  # and at most this many


def on_cpu(fn: Function, route: Function, differentiable: Function) -> Function:
    """`fn` of equally batched arrays. A CPU takes `route`, which sees the axes of `vmap` too."""

    def under_vmap(size: int, mapped: list[bool], *xs: Array) -> tuple[Any, Any]:
        wide = [x if m else lax.broadcast(x, (size,)) for x, m in zip(xs, mapped, strict=True)]
        ys = routed(*wide)
        return ys, jax.tree.map(lambda _: True, ys)

    mappable = jax.custom_batching.custom_vmap(route)
    mappable.def_vmap(under_vmap)
    routed = differentiated_as(differentiable, mappable)

    @jax.jit
    def run(*xs: Array) -> Any:
        sharded = any(any(jax.typeof(x).sharding.spec) for x in xs)
        if sharded or not isinstance(xs[0].size, int):  # only `fn` knows meshes and symbolic sizes
            return fn(*xs)
        return lax.platform_dependent(*xs, cpu=routed, default=fn)

    return run


def differentiated_as(plain: Function, route: Function) -> Function:
    """`route`, with the derivatives of `plain`, which has the same value."""

    def pinned(fn: Function) -> Function:
        # JAX assumes that `vmap` leaves its axis at the same place in both. This puts it first.
        return lambda *xs: jax.tree.map(lambda y: lax.squeeze(y[None], [0]), fn(*xs))

    routed = jax.custom_jvp(pinned(route))
    routed.defjvp(lambda primals, tangents: jax.jvp(pinned(plain), primals, tangents))
    return routed


def with_kernel(fn: Function, widest: int, otherwise: Function) -> Function:
    """`on_cpu` by the function of the same name in `lanes.kernels`, where that is quicker."""

    def route(*xs: Array) -> Any:
        batch, d = xs[0].shape[:-2], xs[0].shape[-1]
        count = math.prod(batch)
        alike = all(x.dtype == xs[0].dtype and x.shape[: len(batch)] == batch for x in xs)
        if not alike or not in_lanes(count, d, widest):  # a kernel checks nothing itself
            return otherwise(*xs)
        outputs, tree = jax.tree.flatten(jax.eval_shape(fn, *xs))
        name = f"kernels:{fn.__name__.lstrip('_')}"
        parts = -(-count // lanes.WIDTH)
        return compiling.attempt(
            lambda: tree.unflatten(lanes.call(name, list(xs), outputs, parts, count, d)),
            lambda: otherwise(*xs),
        )

    return on_cpu(fn, route, otherwise)


def in_lanes(count: int, d: int, widest: int) -> bool:
    """Whether lanes beat LAPACK on `count` matrices. Beyond `widest`, they outgrow the cache."""
    if not (lanes.available() and isinstance(count, int) and count >= _FEWEST and 1 < d <= widest):
        return False
    cost = min(d / _WIDTH_PER_CALL, _MOST_CALLS)
    return -(-count // (lanes.WIDTH * CORES)) * cost <= -(-count // CORES)
