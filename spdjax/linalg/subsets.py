"""A loop over some of a batch's rows, which costs only what those rows need, even under `jit`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from spdjax._kernels import exportable

_GROUP = 32  # One turn of the loop takes this many rows.
_FEW = 8  # If no more rows than this are chosen, a CPU takes them one at a time.


@exportable
def fold_rows(
    chosen: Bool[Array, " n"], visit: Callable[[Int[Array, " group"], Any], Any], state: Any
) -> Any:
    """Fold `visit` over the chosen rows, in groups. The last group is padded with row n."""
    n = chosen.shape[0]
    most = min(n, _GROUP) if isinstance(n, int) else _GROUP  # An export's n may be symbolic.
    # The spare rows fill the last group. They also leave room for a second turn: with room for
    # one only, XLA would move the work out of the loop, and always do it.
    rows = jnp.pad(jnp.sort(jnp.where(chosen, jnp.arange(n), n)), (0, most), constant_values=n)

    def loop(group: int, count: Array, state: Any) -> Any:
        def turn(i: Array, state: Any) -> Any:
            return visit(lax.dynamic_slice_in_dim(rows, i * group, group), state)

        return lax.fori_loop(0, -(-count // group), turn, state)

    def on_cpu(count: Array, state: Any) -> Any:
        if most <= _FEW:
            return loop(1, count, state)
        return grouped(count * (count > _FEW), loop(1, count * (count <= _FEW), state))

    grouped = partial(loop, most)
    return lax.platform_dependent(chosen.sum(), state, cpu=on_cpu, default=grouped)


def take(tree: Any, rows: Int[Array, " group"]) -> Any:
    """These rows of each array. Padding reads the last row."""
    return jax.tree.map(lambda a: a.at[rows].get(mode="clip"), tree)


def put(tree: Any, rows: Int[Array, " group"], values: Any) -> Any:
    """Each array with these rows replaced. Padding writes nothing."""
    return jax.tree.map(lambda a, value: a.at[rows].set(value, mode="drop"), tree, values)
