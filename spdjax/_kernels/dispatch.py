"""Functions of batched matrices that take another route on a CPU."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
from jax import lax
from jax.export import is_symbolic_dim
from jaxtyping import Array

from spdjax._kernels import lanes
from spdjax._kernels.switch import attempt, available, portable
from spdjax._meshes import auto_sharded, varying_together
from spdjax._rules import Function, differentiated_as
from spdjax.threads import CORES

P = ParamSpec("P")
T = TypeVar("T")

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
    @auto_sharded()
    def run(*xs: Array) -> Any:
        return lax.platform_dependent(*varying_together(*xs), cpu=routed, default=fn)

    return run


def exportable(fn: Callable[P, T]) -> Callable[P, T]:
    """`fn`, without kernels if a size is a symbol. That means an export, which cannot save them."""

    @functools.wraps(fn)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        sizes = (x.size for x in jax.tree.leaves((args, kwargs)) if isinstance(x, jax.Array))
        with portable() if any(map(is_symbolic_dim, sizes)) else contextlib.nullcontext():
            return fn(*args, **kwargs)

    return run


def with_kernel(fn: Function, widest: int, otherwise: Function) -> Function:
    """`on_cpu` by the function of the same name in `lanes.matrices`, where that is quicker."""

    def route(*xs: Array) -> Any:
        batch, d = xs[0].shape[:-2], xs[0].shape[-1]
        count = math.prod(batch)
        alike = all(x.dtype == xs[0].dtype and x.shape[: len(batch)] == batch for x in xs)
        if not alike or not in_lanes(count, d, widest):  # a kernel checks nothing itself
            return otherwise(*xs)
        outputs, tree = jax.tree.flatten(jax.eval_shape(fn, *xs))
        name = f"matrices:{fn.__name__.lstrip('_')}"
        parts = -(-count // lanes.WIDTH)
        return attempt(
            lambda: jax.tree.unflatten(tree, lanes.call(name, list(xs), outputs, parts, count, d)),
            lambda: otherwise(*xs),
        )

    return on_cpu(fn, route, otherwise)


def in_lanes(count: int, d: int, widest: int) -> bool:
    """Whether lanes beat LAPACK on `count` matrices. Beyond `widest`, they outgrow the cache."""
    if not (available() and isinstance(count, int) and count >= _FEWEST and 1 < d <= widest):
        return False
    cost = min(d / _WIDTH_PER_CALL, _MOST_CALLS)
    return -(-count // (lanes.WIDTH * CORES)) * cost <= -(-count // CORES)
