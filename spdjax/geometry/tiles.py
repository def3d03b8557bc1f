"""Tables of squared distances, in working memory that does not grow with the number of pairs."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from spdjax import devices
from spdjax.linalg.squares import accurate_squared_distances

# A tile has at most so many items along a side, and at most so many values in all its pairs.
_CPU_TILE, _ACCELERATOR_TILE = (32, 2**20), (256, 2**26)


def table(squared: Callable[[Any, Any], Array], a: Any, b: Any = None) -> Float[Array, "n m"]:
    """`squared` between the rows of two pytrees. Within one, only the upper triangle is right."""
    within, b = b is None, a if b is None else b
    n, m = (jax.tree.leaves(side)[0].shape[0] for side in (a, b))
    if not (isinstance(n, int) and isinstance(m, int)):  # Symbolic sizes cannot be cut into tiles.
        return lax.map(lambda row: squared(row, b), a)
    most, values = _CPU_TILE if devices.current().platform == "cpu" else _ACCELERATOR_TILE
    side = min(most, max(math.isqrt(values // max(x[0].size for x in jax.tree.leaves(a))), 2))
    grid = np.ones((-(-n // side), -(-m // side)), bool)
    height, width = -(-n // grid.shape[0]), -(-m // grid.shape[1])
    corners = np.nonzero(np.triu(grid) if within else grid)

    def rows(items: Any, tile: Array, size: int) -> Any:
        return jax.tree.map(lambda x: x.take(tile * size + jnp.arange(size), 0, mode="clip"), items)

    @jax.checkpoint
    def block(corner: tuple[Array, Array]) -> Array:
        column = jax.tree.map(lambda x: x[:, None], rows(a, corner[0], height))
        return squared(column, rows(b, corner[1], width))

    blocks = lax.map(block, corners)
    whole = jnp.zeros((*grid.shape, height, width), blocks.dtype).at[corners].set(blocks)
    return whole.swapaxes(1, 2).reshape(len(grid) * height, -1)[:n, :m]


def euclidean(a: Float[Array, "n k"], b: Float[Array, "m k"] | None = None) -> Float[Array, "n m"]:
    """The squared distances between vectors, by one product."""
    within, b = b is None, a if b is None else b
    sample = lax.stop_gradient(b[:: len(b) // 16 + 1])  # Fewer digits cancel near the centre.
    centre = jnp.nan_to_num(jnp.mean(sample, 0, where=jnp.isfinite(sample)))
    squares = accurate_squared_distances(a, b, centre)
    return jnp.where(jnp.eye(len(a), dtype=bool), 0, squares) if within else squares
