"""Support for arrays that are spread over devices, by `shard_map` or by an explicit mesh."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec, auto_axes, use_abstract_mesh

P = ParamSpec("P")
T = TypeVar("T")


def varying_like(tree: T, *others: Any) -> T:
    """The arrays of `tree`, marked as differing between the same devices as any of `others`.

    Inside `shard_map`, that mark is a part of an array's type. A loop's state must keep its type,
    and a gradient has the type of its argument.
    """

    def axes(x: Any) -> frozenset[str]:
        return jax.typeof(x).manual_axis_type.varying

    every = frozenset().union(*map(axes, jax.tree.leaves(others)))

    def marked(x: Any) -> Any:
        missing = tuple(sorted(every - axes(x)))
        return lax.pcast(x, missing, to="varying") if missing else x

    return jax.tree.map(marked, tree)


def varying_together(*trees: Any) -> tuple[Any, ...]:
    """Each of the trees, `varying_like` all of them."""
    return varying_like(trees, trees)


def auto_sharded(core: int = 2) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Let the compiler choose the shardings inside a function, even on an explicit mesh.

    There, JAX would want a sharding named for each loop, gather and sum. The results keep the
    sharding of the input's batch axes, which are all but its last `core` axes.
    """

    def decorate(fn: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(fn)
        def run(*args: P.args, **kwargs: P.kwargs) -> T:
            leaves, tree = jax.tree.flatten((args, kwargs))
            arrays = {i: x for i, x in enumerate(leaves) if isinstance(x, jax.Array)}
            placed = [t for t in map(jax.typeof, arrays.values()) if t.sharding.mesh.explicit_axes]
            if not placed:
                return fn(*args, **kwargs)

            def of_arrays(arrays: dict[int, jax.Array]) -> T:
                args, kwargs = jax.tree.unflatten(
                    tree, (arrays.get(i, x) for i, x in enumerate(leaves))
                )
                return fn(*args, **kwargs)

            lead = max(placed, key=lambda t: (any(t.sharding.spec), t.ndim))
            mesh = lead.sharding.mesh
            automatic = auto_axes(of_arrays, axes=mesh.explicit_axes)
            with use_abstract_mesh(mesh):
                whole = functools.partial(automatic, out_sharding=PartitionSpec())
                results = jax.eval_shape(whole, arrays)
                shardings = jax.tree.map(lambda y: _batched_like(y, lead, core), results)
                return automatic(arrays, out_sharding=shardings)

        return run

    return decorate


def _batched_like(result: Any, source: Any, core: int) -> NamedSharding:
    batch = source.shape[:-core]
    kept = source.sharding.spec[: len(batch)] if result.shape[: len(batch)] == batch else ()
    return NamedSharding(source.sharding.mesh, PartitionSpec(*kept))
