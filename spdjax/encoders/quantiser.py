"""The product quantisers' base class: one byte for each block of a vector, and look-up tables."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Float32, PRNGKeyArray, UInt8

from spdjax import forks
from spdjax.codes import as_bytes
from spdjax.distances import Lookup
from spdjax.encoders.base import Centred, VectorEncoder, Vectors, map_centred
from spdjax.encoders.fitting import Sample, require_columns, sample
from spdjax.encoders.kmeans import Blocks, Centroids, assign, join, lookup, split
from spdjax.linalg import matmul
from spdjax.linalg.squares import accurate_squared_distances

Tables = Float32[Array, "rows blocks 256"]


class Quantiser(VectorEncoder):
    """Codes each block of the rotated vector by its nearest centroid."""

    centroids: Centroids
    rotation: Float32[Array, "columns kept"] | None  # has orthonormal columns
    symmetric: bool = struct.field(pytree_node=False)  # whether queries are quantised too

    @property
    def bits(self) -> int:
        return 8 * self.centroids.shape[0]

    def query(self, x: Vectors) -> Lookup:
        """Tables of the squared distances from each row to what each byte stands for."""
        return Lookup(map_centred(type(self)._tables, self, x))

    def decode(self, codes: UInt8[Any, "rows bytes"]) -> Float[Array, "rows columns"]:
        """The vectors that `codes` stand for."""
        codes = as_bytes(codes)
        if codes.shape[1:] != (self.bits // 8,):
            raise ValueError(f"codes must have shape (rows, {self.bits // 8}), not {codes.shape}")
        forks.require_jax()
        return _decode(self, codes)

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        return assign(self._blocks(x)[0], self.centroids).astype(jnp.uint8)

    def _tables(self, x: Centred) -> Tables:
        if self.symmetric:
            return self._from_codes(self._codes(x))
        blocks, outside = self._blocks(x)
        return self._from_points(blocks) + outside[..., None]

    def _from_codes(self, codes: UInt8[Array, "rows bytes"]) -> Tables:
        return self._from_points(self._centres(codes))

    def _from_points(self, x: Blocks) -> Tables:
        return jax.vmap(accurate_squared_distances, (1, 0), 1)(x, self.centroids)

    def _centres(self, codes: UInt8[Array, "rows bytes"]) -> Blocks:
        return lookup(self.centroids, codes.astype(jnp.int32) % self.centroids.shape[1])

    def _blocks(self, x: Centred) -> tuple[Blocks, Float32[Array, "rows 1"]]:
        """The rotated blocks, and the squared norm that the rotation drops, divided among them."""
        count = self.centroids.shape[0]
        kept = x if self.rotation is None else matmul(x, self.rotation)
        if self.rotation is None or kept.shape == x.shape:
            return split(kept, count), jnp.zeros_like(x[:, :1])
        outside = jnp.square(x - matmul(kept, self.rotation.T)).sum(1, keepdims=True)
        return split(kept, count), outside / count


def training_sample(key: PRNGKeyArray, x: Vectors, bits: int, centroids: int) -> Sample:
    """Draw a sample, after checking that `x` has enough columns for `bits` and enough rows."""
    if bits % 8:
        raise ValueError(f"bits must be a multiple of 8, one byte for each block, not {bits}")
    require_columns(x, bits, needed=bits // 8)
    return sample(key, x, least=centroids, keep_digits=True)


@jax.jit
def _decode(encoder: Quantiser, codes: UInt8[Array, "rows bytes"]) -> Float[Array, "rows columns"]:
    blocks, mean = encoder._centres(codes), encoder.mean.astype(jnp.float32)
    if encoder.rotation is None:
        return mean + join(blocks, len(mean))
    return mean + matmul(join(blocks, encoder.rotation.shape[1]), encoder.rotation.T)
