"""Functions of batched matrices that take another route on a CPU."""

import math
import os
from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jaxtyping import Array

from spdjax.linalg import lanes

Function = Callable[..., Any]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_FEWEST = 8  # fewer matrices are not worth loading the kernels
_WIDTH_PER_CALL = 32  # 16 matrices in lanes cost about a LAPACK call for each 32 of their width


def on_cpu(fn: Function, route: Function, differentiable: Function) -> Function:
    """`fn` of equally batched arrays. A CPU takes `route`, which sees the axes of `vmap` too."""

    def under_vmap(size: int, mapped: list[bool], *xs: Array) -> tuple[Any, Any]:
        wide = [x if m else lax.broadcast(x, (size,)) for x, m in zip(xs, mapped, strict=True)]
        ys = routed(*wide)
        return ys, jax.tree.map(lambda _: True, ys)

    mappable = jax.custom_batching.custom_vmap(route)
    mappable.def_vmap(under_vmap)
    routed = jax.custom_jvp(lambda *xs: mappable(*xs))
    routed.defjvp(lambda primals, tangents: jax.jvp(differentiable, primals, tangents))
    return jax.jit(lambda *xs: lax.platform_dependent(*xs, cpu=routed, default=fn))


def with_kernel(fn: Function, widest: int, otherwise: Function) -> Function:
    """`on_cpu` by the function of the same name in `lanes.kernels`, where that is quicker."""

    def route(*xs: Array) -> Any:
        count, d = math.prod(xs[0].shape[:-2]), xs[0].shape[-1]
        if not in_lanes(count, d, widest):
            return otherwise(*xs)
        outputs, tree = jax.tree.flatten(jax.eval_shape(fn, *xs))
        name, parts = f"kernels:{fn.__name__.lstrip('_')}", -(-count // lanes.WIDTH)
        shapes = [y.shape for y in outputs]
        return tree.unflatten(lanes.call(name, list(xs), shapes, parts, count, d))

    return on_cpu(fn, route, otherwise)


def in_lanes(count: int, d: int, widest: int) -> bool:
    """Whether lanes beat LAPACK on `count` matrices. Beyond `widest`, they outgrow the cache."""
    if not lanes.available() or count < _FEWEST or not 1 < d <= widest:
        return False
    return -(-count // (lanes.WIDTH * CORES)) * d <= _WIDTH_PER_CALL * -(-count // CORES)
