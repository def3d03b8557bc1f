"""Users' queries, encoded and checked in batches small enough to bound the work area."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from spdjax.codes import as_rows
from spdjax.distances import Encoder, Hamming, Lookup, Queries
from spdjax.search.queries import as_queries, entries, part
from spdjax.threads import slices

TABLE_BYTES = 2**26  # that the queries encoded at a time would take as look-up tables
RESULTS = 2**21  # neighbours sought at a time


def batches(encoder: Encoder | None, items: Any, k: int) -> Iterator[Queries]:
    """At least one batch. Only arrays are cut up before encoding: other items are passed on."""
    chunks: Iterable[Any] = [items]
    if encoder is not None and isinstance(items, np.ndarray | jax.Array) and items.ndim > 1:
        size = max(TABLE_BYTES // (128 * encoder.bits), 1)
        if len(items) > size:
            chunks = (items[some] for some in slices(len(items), size))
    start = 0
    for chunk in chunks:
        try:
            queries = encoded(encoder, chunk)
        except ValueError as error:
            if start:
                raise ValueError(f"counting from query {start}: {error}") from error
            raise
        count = len(entries(queries))
        yield from (part(queries, some) for some in slices(count, batch_size(k)) or [slice(0)])
        start += count


def batch_size(k: int) -> int:
    return max(RESULTS // k, 1)


def encoded(encoder: Encoder | None, items: Any) -> Queries:
    """The queries for `items`, on the host."""
    if encoder is not None and not isinstance(items, Queries):
        items = encoder.query(items)
    queries = items if isinstance(items, Queries) else Hamming(as_rows(items))
    queries = as_queries(type(queries)(np.asarray(entries(queries))))
    if (array := entries(queries)).ndim != (3 if isinstance(queries, Lookup) else 2):
        raise ValueError(
            f"queries need one leading axis, even for one, but have shape {array.shape}"
        )
    if isinstance(queries, Lookup) and not (finite := np.isfinite(array)).all():
        raise ValueError(f"the distances of query {np.argwhere(~finite)[0, 0]} are not finite")
    return queries
