"""Distance-encoded product quantisation (Heo, Lin and Yoon 2014)."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32, PRNGKeyArray, UInt8

from spdjax.encoders.base import Centred, Vectors, batch_rows, in_tiles
from spdjax.encoders.fitting import Fit, Rounds
from spdjax.encoders.kmeans import Blocks, Cells, assign, cell_sums, kmeans, lookup
from spdjax.encoders.opq import learn_rotation
from spdjax.encoders.quantiser import Quantiser, Tables, training_sample

CELLS = 128


class DPQ(Quantiser, tag="spdjax/DPQ"):
    """Seven bits of each byte name a centroid, and the highest bit names one of its two bins.

    A vector's radius is its distance to the centroid, and decides between the inner and the outer
    bin. A distance to a code includes the squared mean radius of its bins. `decode` gives the
    centroids.
    """

    cuts: Float32[Array, "blocks 128"]  # the radius at which the outer bin starts
    radii: Float32[Array, "blocks 256"]  # the mean radius for each value of a byte

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray,
        x: Vectors,
        bits: int = 64,
        *,
        rotate: bool = False,
        symmetric: bool = False,
        rounds: int | None = None,
    ) -> tuple["DPQ", Rounds]:
        """Fit OPQ if `rotate` is set, or else PQ, and then the bins. The loss is that fit's."""
        train, rotation = training_sample(key, x, bits, CELLS), None
        if rotate:
            centroids, rotation, loss = learn_rotation(train.x, bits // 8, CELLS, rounds)
        else:
            centroids, loss = kmeans(train.x, bits // 8, CELLS, rounds)
        cuts, radii = _learn_bins(Quantiser(train.mean, centroids, rotation, symmetric), train.x)
        return DPQ(train.mean, centroids, rotation, symmetric, cuts, radii), Rounds(loss)

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        cells, radii = _locate(self, x)
        return jnp.where(radii > lookup(self.cuts, cells), cells + CELLS, cells).astype(jnp.uint8)

    def _from_codes(self, codes: UInt8[Array, "rows bytes"]) -> Tables:
        own = lookup(self.radii, codes.astype(jnp.int32))
        return super()._from_codes(codes) + own[..., None] ** 2

    def _from_points(self, x: Blocks) -> Tables:
        return jnp.tile(super()._from_points(x), 2) + self.radii[None] ** 2


def _locate(quantiser: Quantiser, x: Centred) -> tuple[Cells, Float32[Array, "rows blocks"]]:
    """The nearest centroid in each block, and the distance to it."""
    blocks, outside = quantiser._blocks(x)
    cells = assign(blocks, quantiser.centroids)
    return cells, jnp.sqrt(jnp.square(blocks - lookup(quantiser.centroids, cells)).sum(2) + outside)


@jax.jit
def _learn_bins(quantiser: Quantiser, x: Centred) -> tuple[Array, Array]:
    cells, radii = in_tiles(lambda rows: _locate(quantiser, rows), x, batch_rows(x.shape[1]))
    return lax.map(lambda args: two_bins(*args), (cells.T, radii.T))


def two_bins(
    cells: Int32[Array, " rows"], radii: Float32[Array, " rows"]
) -> tuple[Float32[Array, "128"], Float32[Array, "256"]]:
    """Cut each cell where the variance within bins is least, with at least a quarter on each side.

    Return the cuts and the bins' mean radii. A cell that cannot be cut has an infinite cut.
    """
    cells, radii = lax.sort((cells, radii), num_keys=2)
    sizes = cell_sums(jnp.ones_like(radii), cells, CELLS)
    # A centroid sits on its only member, so that radius says nothing about new vectors.
    means = jnp.where(sizes > 1, cell_sums(radii, cells, CELLS) / sizes, radii.mean())
    below = jnp.arange(1, len(radii) + 1, dtype=jnp.float32) - (sizes.cumsum() - sizes)[cells]
    above, following = sizes[cells] - below, jnp.roll(radii, -1)
    # Deviations from a cell's mean sum to zero, so the running sum restarts by itself.
    deviations = jnp.where(sizes[cells] > 1, radii - means[cells], 0)
    allowed = (4 * jnp.minimum(below, above) >= sizes[cells]) & (following > radii)
    gains = jnp.where(allowed, deviations.cumsum() ** 2 / (below * above), -1)
    best = allowed & (gains == jax.ops.segment_max(gains, cells, CELLS)[cells])
    cuts = jnp.full(CELLS, jnp.inf, jnp.float32)
    cuts = cuts.at[cells].min(jnp.where(best, (radii + following) / 2, jnp.inf))

    bins = jnp.where(radii > cuts[cells], cells + CELLS, cells)
    counts = cell_sums(jnp.ones_like(radii), bins, 2 * CELLS)
    was_cut = jnp.tile(jnp.isfinite(cuts), 2) & (counts > 0)
    return cuts, jnp.where(was_cut, cell_sums(radii, bins, 2 * CELLS) / counts, jnp.tile(means, 2))
