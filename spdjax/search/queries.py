"""Queries and codes in the forms that the scans read."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import UInt, UInt8

from spdjax.codes import as_rows
from spdjax.distances import Hamming, Lookup, Queries, SphericalHamming


def entries(queries: Queries) -> Any:
    """The queries' one array: codes or tables."""
    return queries.tables if isinstance(queries, Lookup) else queries.codes


def part(queries: Queries, which: slice | np.ndarray) -> Queries:
    return type(queries)(entries(queries)[which])


def as_queries(queries: Any) -> Queries:
    """Queries with canonical types. Bare codes are searched by Hamming distance."""
    if isinstance(queries, Lookup):
        return Lookup(queries.tables.astype(np.float32, copy=False))
    if isinstance(queries, Hamming | SphericalHamming):
        return type(queries)(as_rows(queries.codes))
    return Hamming(as_rows(queries))


def check_match(queries: Queries, codes: UInt8[Any, "rows bytes"]) -> None:
    shape = entries(queries).shape
    wanted = codes.shape[1:] + ((256,) if isinstance(queries, Lookup) else ())
    if codes.ndim != 2 or 0 in wanted or shape[1:] != wanted:
        raise ValueError(
            f"queries of shape {shape} do not match codes of shape {codes.shape}: both need a "
            "leading axis of items and the same number of bytes"
        )


def far(queries: Queries) -> np.generic:
    """A distance beyond every real one, of their type."""
    if isinstance(queries, Hamming):
        return np.int32(8 * queries.codes.shape[1] * queries.codes.itemsize + 1)
    return np.float32(np.inf)


def padding(dtype: Any) -> float:
    """The distance that comes with id -1, as in Faiss."""
    return np.inf if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max


def in_words(
    queries: Queries, codes: UInt8[Any, "rows bytes"]
) -> tuple[Queries, UInt[Any, "rows words"]]:
    """Both sides in the widest words that suit them. Tables are looked up by the byte."""
    if isinstance(queries, Lookup):
        return queries, codes

    def widen(x: Any) -> Any:
        if isinstance(codes, np.ndarray):
            return x.view(f"u{math.gcd(x.shape[1], 8)}")
        return jnp.pad(x, [(0, 0), (0, -x.shape[1] % 4)]).view(jnp.uint32)  # JAX lacks uint64

    return type(queries)(widen(queries.codes)), widen(codes)
