"""Whole tables of distances by one CPU kernel, which keeps each pair's matrix in the cache."""

from collections.abc import Callable

import jax
from jax import lax
from jaxtyping import Array, Float

from spdjax._kernels import attempt, in_lanes, lanes
from spdjax._rules import differentiated_as
from spdjax.geometry import stein, tiles
from spdjax.linalg.factorisations import cholesky, inverse

_WIDEST = 128  # beyond it, 16 pairs no longer fit a core's cache
_INPUTS: dict[str, Callable[[Array, Array], list[Array]]] = {
    "airm": lambda a, b: [inverse(cholesky(a)), cholesky(b)],
    "stein": lambda a, b: [*stein.prepare(a), *stein.prepare(b)],
}


def table(
    metric: str, plain: Callable[..., Array], *stacks: Float[Array, "_ d d"]
) -> Float[Array, "m n"]:
    """The squared distances between two stacks, or within one. `plain` gives the same anywhere."""
    m, (n, d, _), within = stacks[0].shape[0], stacks[-1].shape, len(stacks) == 1
    if metric not in _INPUTS or not in_lanes(n, d, _WIDEST):
        return plain(*stacks)

    def by_kernel(*stacks: Array) -> Array:
        inputs = _INPUTS[metric](stacks[0], stacks[-1])
        parts = -(-m // lanes.ROWS) * -(-n // lanes.WIDTH)
        like = jax.eval_shape(lambda a, b: a[:, :1, 0] + b[:, 0, 0], stacks[0], stacks[-1])
        (squares,) = lanes.call(f"pairs:{metric}", inputs, [like], parts, n, d, m, within)
        return tiles.mirrored(squares) if within else squares

    def on_cpu(*stacks: Array) -> Array:
        return attempt(lambda: by_kernel(*stacks), lambda: plain(*stacks))

    return lax.platform_dependent(*stacks, cpu=differentiated_as(plain, on_cpu), default=plain)
