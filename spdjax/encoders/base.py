"""The encoders' base classes. They build `encode` and `query` on one formula for centred rows."""

from typing import Any

from jaxtyping import Array, Float, Float32, UInt8

from spdjax import codes
from spdjax.distances import Hamming, Queries
from spdjax.encoders.rows import Centred, Vectors, map_centred
from spdjax.storage import Record


class VectorEncoder(Record):
    """Turns vectors into packed codes. The formulas see the vectors with `mean` subtracted."""

    mean: Float[Any, " columns"]

    @property
    def bits(self) -> int:
        raise NotImplementedError

    def encode(self, x: Vectors) -> UInt8[Any, "rows bytes"]:
        """The packed code of each row."""
        return map_centred(type(self)._codes, self, x)

    def query(self, x: Vectors) -> Queries:
        """The rows as queries, which know their distance to codes."""
        return Hamming(self.encode(x))

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        raise NotImplementedError


class Projections(VectorEncoder):
    """One bit for each column of `weights`: by default, the sign of the projection on it."""

    weights: Float32[Array, "columns bits"]

    @property
    def bits(self) -> int:
        return self.weights.shape[1]

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        return codes.from_signs(self._response(x @ self.weights))

    def _response(self, projections: Float32[Array, "rows bits"]) -> Float32[Array, "rows bits"]:
        return projections
