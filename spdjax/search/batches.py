"""Users' queries, encoded and checked in batches small enough to bound the memory in use."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from spdjax.distances import Encoder, Scannable
from spdjax.search.queries import as_queries, is_queries
from spdjax.threads import slices

TABLE_BYTES = 2**26  # the most that one batch of queries may take, if they become look-up tables
RESULTS = 2**21  # the most neighbours that one batch may ask for


def batches(encoder: Encoder | None, items: Any, width: int, k: int) -> Iterator[Scannable]:
    """Yield at least one batch. Arrays are encoded in pieces, and other items all at once."""
    chunks: Iterable[Any] = [items]
    if encoder is not None and isinstance(items, np.ndarray | jax.Array) and items.ndim > 1:
        size = max(TABLE_BYTES // (128 * encoder.bits), 1)
        if len(items) > size:
            chunks = (items[some] for some in slices(len(items), size))
    start = 0
    for chunk in chunks:
        try:
            queries = encoded(encoder, chunk, width)
        except ValueError as error:
            if start:
                raise ValueError(f"counting from query {start}: {error}") from error
            raise
        count = len(queries.entries)
        yield from (queries.part(some) for some in slices(count, batch_size(k)) or [slice(0)])
        start += count


def batch_size(k: int) -> int:
    return max(RESULTS // k, 1)


def encoded(encoder: Encoder | None, items: Any, width: int) -> Scannable:
    """The queries for `items`, on the host, for codes of `width` bytes."""
    if encoder is not None and not is_queries(items):
        items = encoder.query(items)
    queries = as_queries(jax.device_get(items) if isinstance(items, jax.Array) else items, width)
    array = np.asarray(queries.entries)
    if queries.kernel and array.ndim != 2 + len(queries.entry_shape):
        raise ValueError(
            f"queries need one leading axis, even for one, but have shape {array.shape}"
        )
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        raise ValueError(f"the distances of query {np.argwhere(~finite)[0, 0]} are not finite")
    return queries if array is queries.entries else queries.holding(array)
