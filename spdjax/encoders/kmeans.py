"""k-means in every block of a vector, in far fewer passes than Lloyd's algorithm needs.

Each centroid is a running mean, which is updated after every tile of rows. At first it soon forgets
old tiles, and by the end it remembers about one whole pass. A centroid that serves few rows is
moved to where the error is large, which lets the fit escape poor local minima.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32

from spdjax._kernels import nearest_centroids
from spdjax.linalg import matmul
from spdjax.linalg.squares import accurate_squared_distances

Blocks = Float32[Array, "rows blocks width"]
Centroids = Float32[Array, "blocks centroids width"]
Cells = Int32[Array, "rows blocks"]

TILE = 2048
RARE = 0.12  # a centroid is rare if it serves less than this fraction of the median one's rows
SETTLE = 0.7  # after this fraction of the fit, only unused centroids are moved


class Clusters(NamedTuple):
    centroids: Centroids
    weights: Float32[Array, "blocks centroids"]  # how many rows each centroid remembers


@partial(jax.jit, static_argnums=(1, 2, 3))
def kmeans(
    x: Float32[Array, "rows columns"], blocks: int, count: int, rounds: int | None
) -> tuple[Centroids, Float32[Array, " rounds"]]:
    """Learn `count` centroids per block, from rows in random order. Also give each pass's loss.

    The default is 5 to 8 passes, which aims at 50 updates. More lower the error by under 1%.
    """
    rows, rounds = split(x, blocks), rounds or min(max(round(50 * TILE / len(x)), 5), 8)

    def step(clusters: Clusters, index: Array) -> tuple[Clusters, Array]:
        return one_pass(clusters, rows, index, rounds)[:2]

    clusters, loss = lax.scan(step, first_clusters(rows, count), jnp.arange(rounds))
    return clusters.centroids, loss


def split(x: Float32[Array, "rows columns"], count: int) -> Blocks:
    """Cut the columns into `count` blocks. If they are unequal, a zero pads the shorter ones."""
    width, longer = divmod(x.shape[1], count)
    if not longer:
        return x.reshape(len(x), count, width)
    long, short = jnp.split(x, [longer * (width + 1)], axis=1)
    short = jnp.pad(split(short, count - longer), ((0, 0), (0, 0), (0, 1)))
    return jnp.concat([split(long, longer), short], axis=1)


def join(blocks: Blocks, columns: int) -> Float32[Array, "rows columns"]:
    """The inverse of `split`."""
    width, longer = divmod(columns, blocks.shape[1])
    parts = blocks[:, :longer], blocks[:, longer:, :width]
    return jnp.concat([lax.collapse(part, 1) for part in parts], axis=1)


def first_clusters(x: Blocks, count: int) -> Clusters:
    return Clusters(x[-count:].swapaxes(0, 1), jnp.zeros((x.shape[1], count), jnp.float32))


def one_pass(
    clusters: Clusters, x: Blocks, index: Array, rounds: int
) -> tuple[Clusters, Float32[Array, ""], Blocks]:
    """Make pass `index` of `rounds`. Return the new clusters, the error, and the quantised rows.

    The tiles are of equal size, so a few rows at the end may be left out.
    """
    tiles = -(-len(x) // TILE)
    size, least = len(x) // tiles, min(1.5, tiles)

    def tile(clusters: Clusters, i: Array) -> tuple[Clusters, Any]:
        progress = (index * tiles + i).astype(jnp.float32) / (rounds * tiles)
        # The fraction of its weight that a centroid keeps from one tile to the next.
        kept = 1 - 1 / (least * (tiles / least) ** progress**3)
        rare = RARE * (progress < SETTLE).astype(jnp.float32)
        # A centroid counts as unused if it weighs less than a single row would after a pass.
        unused = jnp.minimum(0.7 * kept**tiles, 0.2)
        rows = lax.dynamic_slice_in_dim(x, i * size, size)
        step = jax.vmap(partial(_step, kept=kept, rare=rare, unused=unused), (0, 1, 1), (0, 0, 1))
        clusters, error, decoded = step(clusters, rows, assign(rows, clusters.centroids))
        return clusters, (error.sum(), decoded)

    clusters, (errors, decoded) = lax.scan(tile, clusters, jnp.arange(tiles))
    return clusters, errors.mean(), lax.collapse(decoded, 0, 2)


def assign(x: Blocks, centroids: Centroids) -> Cells:
    """The nearest centroid to each row, in each block."""
    return nearest_centroids(_nearest, x, centroids)


def _nearest(x: Blocks, centroids: Centroids) -> Cells:
    squares = jax.vmap(accurate_squared_distances, (1, 0))(x, centroids)
    return lax.argmin(squares, 2, jnp.int32).T


def lookup(table: Float32[Array, "blocks centroids *entry"], cells: Cells) -> Array:
    """`table[block, cells[row, block]]`, for every row and block."""
    return table[jnp.arange(len(table)), cells]


def cell_sums(x: Float32[Array, "rows *entry"], cells: Int32[Array, " rows"], count: int) -> Array:
    """The sum of each cell's rows.

    An accelerator uses a matrix product, because its scatter would round differently in each run.
    """
    return lax.platform_dependent(
        cpu=lambda: jax.ops.segment_sum(x, cells, count),
        default=lambda: matmul(jax.nn.one_hot(cells, count, dtype=x.dtype, axis=0), x),
    )


def _step(
    block: Clusters,
    x: Float32[Array, "rows width"],
    cells: Int32[Array, " rows"],
    kept: Array,
    rare: Array,
    unused: Array,
) -> tuple[Clusters, Array, Array]:
    """Update one block from one tile. Also return the tile's error, and its quantised rows."""
    centroids, count = block.centroids, len(block.centroids)
    decoded = centroids[cells]
    residuals = x - decoded
    errors = jnp.square(residuals).sum(1)
    weights = (kept * block.weights).at[cells].add(1)
    centroids += cell_sums(residuals, cells, count) / jnp.maximum(weights, 1)[:, None]

    # A rare centroid splits the cell of a row that is drawn in proportion to its error.
    # Counting the centroids that outweigh it compares it with the median, without a sort.
    below = (weights[:, None] < rare * weights).sum(1, dtype=jnp.float32)
    moved = (below > count / 2) | (weights <= unused)
    totals = jnp.cumsum(errors)
    quantiles = (jnp.arange(count, dtype=jnp.float32) + 0.5) / count
    drawn = jnp.searchsorted(totals, quantiles * totals[-1])
    centroids = jnp.where(moved[:, None], x[drawn] - 0.7 * residuals[drawn], centroids)
    return Clusters(centroids, jnp.where(moved, 1, weights)), errors.mean(), decoded
