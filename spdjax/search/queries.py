"""Users' queries, of any type, in the one form that the searches read."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Float32, Int, UInt8

from spdjax import distances
from spdjax.distances import Hamming, Scannable


class OwnQueries(Scannable):
    """Queries of a user's own type, which are searched through their `to`.

    Only that type knows which of its arrays have a row for each query, so it is never cut up.
    A part of the queries computes the whole table, and keeps its `chosen` rows.
    """

    chosen: Int[Any, " queries"]
    queries: Any
    count: int = struct.field(pytree_node=False)  # of all the queries, chosen or not

    @property
    def entries(self) -> Any:
        return self.chosen

    def holding(self, entries: Any) -> Self:
        return self.replace(chosen=entries)

    def rows_at_once(self, width: int) -> int:
        return max(distances.TABLE_BYTES // max(self.count * width, 1), 1)

    def table(self, codes: UInt8[Any, "rows bytes"]) -> Float32[Any, "queries rows"]:
        """Infinity is kept for padding, so it becomes the largest finite distance."""
        xp = jnp if isinstance(codes, jax.Array) else np
        table = xp.asarray(self.queries.to(codes), np.float32)
        if xp is np and np.isnan(table).any():
            raise ValueError(f"a distance of query {np.argwhere(np.isnan(table))[0, 0]} is NaN")
        return xp.nan_to_num(table, nan=np.finfo(np.float32).max)[self.chosen]


def is_queries(items: Any) -> bool:
    """Whether `items` know their distance to codes. Some libraries' arrays have a `to` as well."""
    return hasattr(items, "to") and not hasattr(items, "shape")


def as_queries(queries: Any, width: int) -> Scannable:
    """The queries, for codes of `width` bytes. Bare codes are searched by Hamming distance."""
    if not is_queries(queries):
        return Hamming(queries).canonical()
    if vars(type(queries)).get("kernel"):  # a subclass may change the distance, so it inherits none
        return queries.canonical()
    shape = np.shape(queries.to(np.zeros((1, width), np.uint8)))
    if shape[1:] != (1,):
        raise ValueError(
            f"{type(queries).__name__}.to must give distances of shape (queries, codes), but gives "
            f"{shape} for one code"
        )
    return OwnQueries(np.arange(shape[0]), queries, shape[0])


def check_match(queries: Scannable, codes: UInt8[Any, "rows bytes"]) -> None:
    shape, wanted = queries.entries.shape, codes.shape[1:] + queries.entry_shape
    if codes.ndim != 2 or 0 in wanted or (queries.kernel and shape[1:] != wanted):
        raise ValueError(
            f"queries of shape {shape} do not match codes of shape {codes.shape}: both need a "
            "leading axis of items and the same number of bytes"
        )


def padding(dtype: Any) -> float:
    """The distance that goes with id -1 at the end of a short result, as in Faiss."""
    return np.inf if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
