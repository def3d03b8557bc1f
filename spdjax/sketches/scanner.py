"""Short codes, learned from long ones, that are quick to scan."""

from typing import Self

import jax
import numpy as np
from jaxtyping import Float, Int8, UInt8

from spdjax import codes
from spdjax.arguments import require_positive
from spdjax.distances import Lookup
from spdjax.sketches.comparing import PARTS, centre_of, vectors, weights_of
from spdjax.sketches.hashing import unit
from spdjax.storage import Record
from spdjax.threads import slices

_FOLDED = 2048  # the values of each part that short codes are made from
_BATCH = 512  # windows
_JITTER = 0.01  # gives directions to the bits that a few windows would leave unused


class Scanner(Record, tag="spdjax/Scanner"):
    """Iterative quantisation of long codes. Its queries are not rounded."""

    centre: Float[np.ndarray, "parts folded"]
    directions: Int8[np.ndarray, "parts*folded bits"]

    @property
    def bits(self) -> int:
        return self.directions.shape[1]

    @classmethod
    def fit(cls, long_codes: np.ndarray, bits: int, seed: int = 0) -> Self:
        """Learn from any number of long codes, even one. A thousand or two are enough."""
        from spdjax.encoders import ITQ

        require_positive(bits=bits)
        centre = centre_of(long_codes)
        blank = cls(np.stack([_folded(centre[part]) for part in PARTS]), np.zeros((0, 0), np.int8))
        inputs = np.concatenate(
            [blank._inputs(long_codes[s]) for s in slices(len(long_codes), _BATCH)]
        )
        # A power of two of rows lets JAX reuse its compiled programs.
        rows = np.resize(
            inputs, (1 << (max(len(inputs), 2 * bits) - 1).bit_length(), inputs.shape[1])
        )
        noise = np.random.default_rng(seed).standard_normal(rows.shape, np.float32)
        rows += _JITTER * unit(np.asarray(noise))
        directions = np.asarray(ITQ.fit(jax.random.key(seed), rows, bits).weights)
        rounded = np.rint(127 * directions / np.abs(directions).max()).astype(np.int8)
        return blank.replace(directions=rounded)

    def features(self, long_codes: np.ndarray) -> Float[np.ndarray, "n bits"]:
        """The real values whose signs are the short codes."""
        directions, batches = self.directions.astype(np.float32), slices(len(long_codes), _BATCH)
        return np.concatenate([self._inputs(long_codes[some]) @ directions for some in batches])

    def encode(self, long_codes: np.ndarray) -> UInt8[np.ndarray, "n bytes"]:
        return codes.from_signs(self.features(long_codes))

    def query(self, long_codes: np.ndarray) -> Lookup:
        return tables(self.features(long_codes))

    def _inputs(self, long_codes: np.ndarray) -> Float[np.ndarray, "n parts*folded"]:
        weights, parts = weights_of(long_codes), []
        for part, centre in zip(PARTS, self.centre, strict=True):
            centred = unit(_folded(vectors(long_codes, part)) - centre)
            parts.append(centred * np.sqrt(weights[part])[:, None])
        return np.concatenate(parts, 1)


def tables(features: Float[np.ndarray, "n bits"]) -> Lookup:
    """Queries whose distance to a code is 1 less the cosine between `features` and its signs."""
    count, bits = features.shape
    padded = np.pad(unit(features) / np.sqrt(bits), [(0, 0), (0, -bits % 8)]).reshape(count, -1, 8)
    signs = 2.0 * codes.unpack(np.arange(256, dtype=np.uint8)[:, None]) - 1
    return Lookup((1 / padded.shape[1] - padded @ signs.T).astype(np.float32))


def _folded(x: Float[np.ndarray, "... width"]) -> Float[np.ndarray, "... folded"]:
    """A sketch stays a sketch when its values are summed in groups. A short vector is padded."""
    if missing := -x.shape[-1] % _FOLDED:
        x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, missing)])
    return x.reshape(*x.shape[:-1], -1, _FOLDED).sum(-2)
