"""Users' queries of any type: encoded, checked, and cut into batches that bound the memory used."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Float32, Int, UInt8

from spdjax import distances
from spdjax.distances import Encoder, Hamming, Scannable
from spdjax.threads import slices

TABLE_BYTES = 2**26  # the most that one batch of queries may take, if they become look-up tables
RESULTS = 2**21  # the most neighbours that one batch may ask for


class OwnQueries(Scannable):
    """Queries of a user's own type, which are searched through their `to`.

    Only that type knows which of its arrays have a row for each query, so it is never cut up.
    A part of the queries computes the whole table, and keeps its `chosen` rows.
    """

    chosen: Int[Any, " queries"]
    queries: Any
    count: int = struct.field(pytree_node=False)  # of all the queries, chosen or not

    def rows_at_once(self, width: int) -> int:
        return max(distances.TABLE_BYTES // max(self.count * width, 1), 1)

    def table(self, codes: UInt8[Any, "rows bytes"]) -> Float32[Any, "queries rows"]:
        """Infinity is kept for padding, so it becomes the largest finite distance."""
        xp = jnp if isinstance(codes, jax.Array) else np
        table = xp.asarray(self.queries.to(codes), np.float32)
        if xp is np and np.isnan(table).any():
            raise ValueError(f"a distance of query {np.argwhere(np.isnan(table))[0, 0]} is NaN")
        return xp.nan_to_num(table, nan=np.finfo(np.float32).max)[self.chosen]


def as_queries(queries: Any, width: int) -> Scannable:
    """The queries, checked against codes of `width` bytes. A width of 0 stands for any.

    Bare codes are searched by Hamming distance.
    """
    queries = queries if _are_queries(queries) else Hamming(queries)
    if not vars(type(queries)).get("kernel"):  # not inherited: a subclass may change the distance
        shape = np.shape(queries.to(np.zeros((1, width), np.uint8)))
        if shape[1:] != (1,):
            raise ValueError(
                f"{type(queries).__name__}.to must give distances of shape (queries, codes), but "
                f"gives {shape} for one code"
            )
        return OwnQueries(np.arange(shape[0]), queries, shape[0])
    queries = queries.canonical()
    shape = queries.entries.shape
    if len(shape) < 2 or shape[2:] != queries.entry_shape or width not in (0, shape[1]):
        raise ValueError(
            f"queries of shape {shape} do not match codes of {width} bytes: they need a leading "
            "axis, even for one query, and then the same number of bytes"
        )
    return queries


def encoded(encoder: Encoder | None, items: Any, width: int) -> Scannable:
    """The queries for `items`, on the host, for codes of `width` bytes."""
    if encoder is not None and not _are_queries(items):
        items = encoder.query(items)
    queries = as_queries(jax.device_get(items) if isinstance(items, jax.Array) else items, width)
    entries = np.asarray(queries.entries)
    if entries.dtype.kind == "f" and not (finite := np.isfinite(entries)).all():
        raise ValueError(f"the distances of query {np.argwhere(~finite)[0, 0]} are not finite")
    return queries.holding(entries)


def batches(encoder: Encoder | None, items: Any, width: int, k: int) -> Iterator[Scannable]:
    """Yield at least one batch. Arrays are encoded in pieces, and other items all at once."""
    pieces: Iterable[tuple[int, Any]] = [(0, items)]
    if encoder is not None and isinstance(items, np.ndarray | jax.Array) and items.ndim > 1:
        size = max(TABLE_BYTES // (128 * encoder.bits), 1)  # a byte's table takes 1,024 bytes
        pieces = ((i, items[i : i + size]) for i in range(0, max(len(items), 1), size))
    for start, piece in pieces:
        try:
            queries = encoded(encoder, piece, width)
        except ValueError as error:
            if start:
                raise ValueError(f"counting from query {start}: {error}") from error
            raise
        yield from map(queries.part, slices(len(queries.entries), batch_size(k)) or [slice(0)])


def batch_size(k: int) -> int:
    return max(RESULTS // k, 1)


def _are_queries(items: Any) -> bool:
    """Whether `items` know their distance to codes. Some libraries' arrays have a `to` as well."""
    return hasattr(items, "to") and not hasattr(items, "shape")
