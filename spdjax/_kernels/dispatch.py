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

# The widest matrices that each kernel takes 16 at a time. Wider ones would outgrow the cache.
_WIDEST = {
    "cholesky": 512,
    "eigenvalues": 512,
    "eigh": 256,
    "inverse": 384,
    "last_pivot": 512,
    "pairs": 128,
    "recompose": 256,
    "singular_vectors": 64,
}
_FEWEST = 8  # Fewer matrices than this do not repay the time to load the kernels.
# Sixteen matrices in lanes cost about one LAPACK call for every 24 of their width, up to 8 calls.
_WIDTH_PER_CALL, _MOST_CALLS = 24, 8
# `eigh` gives each core one matrix of these widths at a time, if the batch has this many rows.
_WIDE, _FEWEST_ROWS = range(128, 2049), 1024


def on_cpu(fn: Function, route: Function, differentiable: Function) -> Function:
    """`fn` of equally batched arrays, which a CPU computes by `route`.

    The route sees the axes of `vmap` as a part of the batch. Its derivatives are those of
    `differentiable`, which has the same value.
    """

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
    """`fn`, with the kernels off if a size is symbolic, since `jax.export` cannot save them."""

    @functools.wraps(fn)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        sizes = (x.size for x in jax.tree.leaves((args, kwargs)) if isinstance(x, jax.Array))
        with portable() if any(map(is_symbolic_dim, sizes)) else contextlib.nullcontext():
            return fn(*args, **kwargs)

    return run


def with_kernel(fn: Function, fallback: Function | None = None) -> Function:
    """`fn` of equally batched matrices. A CPU runs the kernel of the same name, if it is quicker.

    Otherwise a CPU runs `fallback` if there is one, which must have the same value as `fn`.
    """
    name, plain = fn.__name__.lstrip("_"), fallback or fn

    def route(*xs: Array) -> Any:
        batch, d, dtype = xs[0].shape[:-2], xs[0].shape[-1], xs[0].dtype
        count = math.prod(batch)
        # A kernel reads raw memory, so its inputs must have one type and one batch.
        alike = all(x.dtype == dtype and x.shape[:-2] == batch for x in xs)
        if not (available() and alike and isinstance(count, int)):
            return plain(*xs)
        if suits_lanes(name, count, d):
            kernel, parts = f"matrices:{name}", -(-count // lanes.WIDTH)
        elif name == "eigh" and dtype == "float32" and _is_wide(count, d):
            kernel, parts = f"wide:{name}", count
        else:
            return plain(*xs)
        outputs, tree = jax.tree.flatten(jax.eval_shape(fn, *xs))
        return attempt(
            lambda: jax.tree.unflatten(tree, lanes.call(kernel, [*xs], outputs, parts, count, d)),
            lambda: plain(*xs),
        )

    return on_cpu(fn, route, plain)


def suits_lanes(kernel: str, count: int, d: int) -> bool:
    """Whether `count` matrices of width d are quickest 16 at a time, in this kernel."""
    cost = -(-count // (lanes.WIDTH * CORES)) * min(d / _WIDTH_PER_CALL, _MOST_CALLS)
    return count >= _FEWEST and 1 < d <= _WIDEST[kernel] and cost <= -(-count // CORES)


def _is_wide(count: int, d: int) -> bool:
    return d in _WIDE and count > 1 and count * d >= _FEWEST_ROWS
