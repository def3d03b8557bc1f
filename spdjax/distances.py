"""Queries that know their distance to packed codes, and the encoders that make them."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float32, Int32, Real, UInt, UInt8

from spdjax.codes import as_rows

# Some codes, as one array for each word. The rows are cut into runs, which may differ by query.
Words = Sequence[UInt[Any, "#queries runs run"]]

TABLE_BYTES = 2**23  # the most bytes that one call of a formula compares, over all its queries


class Queries(Protocol):
    """What an index needs of a batch of queries. Any class with this method can be searched."""

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Real[Any, "queries rows"]: ...


class Encoder(Protocol):
    """What an index needs: a frozen pytree that makes packed codes and owns their distance."""

    @property
    def bits(self) -> int: ...

    def encode(self, items: Any) -> UInt8[Any, "items bytes"]: ...

    def query(self, items: Any) -> Queries: ...


class Scannable(struct.PyTreeNode):
    """The base of the built-in queries, which keep everything in one array with a row for each.

    A subclass writes its distance once, in `between`, and NumPy and JAX both evaluate that formula.
    """

    kernel: ClassVar[str | None] = None  # the name of the CPU kernel that gives the same distance
    entry_shape: ClassVar[tuple[int, ...]] = ()  # of what a query holds for each byte of a code
    cost: ClassVar[int] = 1  # the time to compare one byte, relative to the Hamming distance

    def between(self, words: Words) -> Real[Any, "queries runs run"]:
        """The formula: the distances to codes that `in_words` has cut into words."""
        raise NotImplementedError

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Real[Array, "queries rows"]:
        """The distance from each query to each code, as a JAX array."""
        return _to(self.canonical(), as_rows(codes))

    def table(self, codes: UInt8[Any, "rows bytes"]) -> Real[Any, "queries rows"]:
        """The same as `to` for checked input. It is computed in NumPy if `codes` are NumPy's."""
        queries, words = self.in_words(codes)
        return queries.between([word[None, None] for word in words.T])[:, 0]

    @property
    def entries(self) -> Any:
        """The array that holds the queries, which is the first field."""
        return next(iter(vars(self).values()))

    @property
    def upper_bound(self) -> np.number:
        """A number that is greater than every distance, and has the distances' type."""
        return np.float32(np.inf)

    def holding(self, entries: Any) -> Self:
        """Queries of this kind, with other entries."""
        return self.replace(**{next(iter(vars(self))): entries})

    def part(self, which: slice | np.ndarray) -> Self:
        """Some of the queries."""
        return self.holding(self.entries[which])

    def canonical(self) -> Self:
        """The same queries, with entries of the type that the formula reads."""
        return self

    def in_words(self, codes: UInt8[Any, "rows bytes"]) -> tuple[Self, UInt[Any, "rows words"]]:
        """The queries and the codes, both in the widest words that the formula can read."""
        return self, codes

    def rows_at_once(self, width: int) -> int:
        """How many codes of `width` bytes to give to `table` at a time, to bound its memory."""
        return max(TABLE_BYTES // max(len(self.entries) * width, 1), 1)


class _Bits(Scannable):
    """Queries that are packed codes themselves."""

    codes: UInt8[Any, "queries bytes"]

    def canonical(self) -> Self:
        return self.holding(as_rows(self.codes))

    def in_words(self, codes: UInt8[Any, "rows bytes"]) -> tuple[Self, UInt[Any, "rows words"]]:
        def widen(x: Any) -> Any:
            if isinstance(codes, np.ndarray):
                return x.view(f"u{math.gcd(x.shape[1], 8)}")
            return jnp.pad(x, [(0, 0), (0, -x.shape[1] % 4)]).view(jnp.uint32)  # JAX lacks uint64

        return self.holding(widen(self.codes)), widen(codes)

    def _count(self, join: Any, words: Words) -> Int32[Any, "queries runs run"]:
        """The number of bits that are set in `join(query, code)`."""
        xp = words[0].__array_namespace__()
        joined = (join(self.codes[:, w, None, None], word) for w, word in enumerate(words))
        return _total(xp.bitwise_count(bits).astype(np.int32) for bits in joined)


class Hamming(_Bits):
    """The number of bits that differ."""

    kernel = "hamming"

    def between(self, words: Words) -> Int32[Any, "queries runs run"]:
        return self._count(operator.xor, words)

    @property
    def upper_bound(self) -> np.number:
        return np.int32(8 * self.codes.shape[1] * self.codes.itemsize + 1)


class SphericalHamming(_Bits):
    """The bits that differ, divided by 0.1 plus the bits that both set (Heo et al. 2012)."""

    kernel = "spherical_hamming"

    def between(self, words: Words) -> Float32[Any, "queries runs run"]:
        differing, common = self._count(operator.xor, words), self._count(operator.and_, words)
        return differing.astype(np.float32) / (common.astype(np.float32) + 0.1)


class Lookup(Scannable):
    """The sum over a code's bytes m of `tables[query, m, code[m]]`, as in product quantisation."""

    tables: Float32[Any, "queries bytes 256"]

    kernel, entry_shape, cost = "lookup", (256,), 8

    def between(self, words: Words) -> Float32[Any, "queries runs run"]:
        return _total(self._look_up(m, byte) for m, byte in enumerate(words))

    def canonical(self) -> Self:
        tables = self.tables if isinstance(self.tables, Array) else np.asarray(self.tables)
        return self.holding(tables.astype(np.float32, copy=False))

    def _look_up(self, m: int, byte: Any) -> Any:
        """`tables[query, m, byte]`. With one flat index, XLA fuses the look-up into the scan."""
        tables = self.tables
        query = tables.__array_namespace__().arange(len(tables))[:, None, None]
        places = query * (tables.shape[1] * 256) + m * 256 + byte.astype(query.dtype)
        if isinstance(tables, np.ndarray):
            return tables.take(places)
        return tables.ravel().at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.jit
def _to(queries: Scannable, codes: UInt8[Array, "rows bytes"]) -> Real[Array, "*queries rows"]:
    """`queries.table(codes)`, for queries with any number of leading axes, or none."""
    entries, each = queries.entries, codes.shape[1:] + queries.entry_shape
    if codes.ndim != 2:
        raise ValueError(f"codes must have shape (rows, bytes), not {codes.shape}")
    if (width := entries.shape[-len(each)]) != codes.shape[1]:
        raise ValueError(f"the queries are for codes of {width} bytes, not {codes.shape[1]}")
    table = queries.holding(entries.reshape(-1, *each)).table(codes)
    return table.reshape(*entries.shape[: -len(each)], len(codes))


def _total(terms: Iterable[Any]) -> Any:
    """The sum from first to last. The kernels add in the same order, so they round alike."""
    return functools.reduce(operator.add, terms)
