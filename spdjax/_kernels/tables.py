"""A whole table of squared distances by one kernel, which keeps each pair's matrix in the cache."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jaxtyping import Array, Float

from spdjax._kernels import lanes
from spdjax._kernels.dispatch import suits_lanes
from spdjax._kernels.switch import attempt, available
from spdjax._rules import differentiated_as

# What each kernel reads of the two prepared stacks.
_INPUTS = {"airm": lambda a, b: [a[0], b[1]], "stein": lambda a, b: [*a, *b]}


def distance_table(metric: str, plain: Callable[..., Array], *stacks: Any) -> Float[Array, "m n"]:
    """`plain(*stacks)`, for two stacks that the metric has prepared.

    With one stack, the distances are within it, and only those above the diagonal are right.
    """
    if metric not in _INPUTS or not available():
        return plain(*stacks)
    m, (n, d, _) = stacks[0][0].shape[0], stacks[-1][0].shape
    if not suits_lanes("pairs", n, d):
        return plain(*stacks)

    def by_kernel(*stacks: Any) -> Array:
        a, b = stacks[0], stacks[-1]
        parts = -(-m // lanes.ROWS) * -(-n // lanes.WIDTH)
        like = jax.eval_shape(lambda a, b: a[:, :1, 0] + b[:, 0, 0], a[0], b[0])
        sizes = parts, n, d, m, len(stacks) == 1
        return lanes.call(f"pairs:{metric}", _INPUTS[metric](a, b), [like], *sizes)[0]

    def on_cpu(*stacks: Any) -> Array:
        return attempt(lambda: by_kernel(*stacks), lambda: plain(*stacks))

    return lax.platform_dependent(*stacks, cpu=differentiated_as(plain, on_cpu), default=plain)
