"""Queries that know their distance to packed codes, and the encoders that make them."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Protocol, Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Float32, Int32, Real, UInt, UInt8

from spdjax.codes import as_bytes, as_rows

Words = Sequence[UInt[Any, "#queries runs run"]]  # of some codes: each first word, and so on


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
    """Queries in one array, with what the fast scans need to know of their distance.

    `to` is the plain formula. `between` is the same one in the form that the scans use.
    """

    kernel: ClassVar[str | None] = None  # the distance's name in `search.instructions`
    entry_shape: ClassVar[tuple[int, ...]] = ()  # of what a query holds for each byte of a code
    cost: ClassVar[int] = 1  # of one byte, in bytes compared by Hamming distance

    @property
    def entries(self) -> Any:
        """The array, with one row for each query."""
        raise NotImplementedError

    @property
    def far(self) -> np.number:
        """A distance beyond every real one, of their type."""
        return np.float32(np.inf)

    def holding(self, entries: Any) -> Self:
        """Queries of this kind, with other entries."""
        return type(self)(entries)  # type: ignore[call-arg]

    def part(self, which: slice | np.ndarray) -> Self:
        return self.holding(self.entries[which])

    def canonical(self) -> Self:
        """With entries of the type that the scans read."""
        return self

    def in_words(self, codes: UInt8[Any, "rows bytes"]) -> tuple[Self, UInt[Any, "rows words"]]:
        """Both sides in the widest words that suit them."""
        return self, codes

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Real[Any, "queries rows"]:
        raise NotImplementedError

    def between(self, words: Words) -> Real[Any, "queries runs run"]:
        """The distances to runs of codes, in NumPy or in JAX."""
        raise NotImplementedError


class _Bits(Scannable):
    """Queries that are packed codes themselves."""

    codes: UInt8[Any, "queries bytes"]

    @property
    def entries(self) -> Any:
        return self.codes

    def canonical(self) -> Self:
        return self.holding(as_rows(self.codes))

    def in_words(self, codes: UInt8[Any, "rows bytes"]) -> tuple[Self, UInt[Any, "rows words"]]:
        def widen(x: Any) -> Any:
            if isinstance(codes, np.ndarray):
                return x.view(f"u{math.gcd(x.shape[1], 8)}")
            return jnp.pad(x, [(0, 0), (0, -x.shape[1] % 4)]).view(jnp.uint32)  # JAX lacks uint64

        return self.holding(widen(self.codes)), widen(codes)

    def _count(self, join: Any, codes: UInt8[Any, "rows bytes"]) -> Int32[Array, "queries rows"]:
        """The bits set in `join(query, code)`."""
        codes = as_rows(codes)
        queries = (as_rows if codes.shape[-1] == 8 else as_bytes)(self.codes)[..., None, :]
        joined = join(queries, _matching(codes, queries.shape[-1]))
        return lax.population_count(joined).sum(-1, dtype=jnp.int32)

    def _count_words(self, join: Any, words: Words) -> Int32[Any, "queries runs run"]:
        xp = words[0].__array_namespace__()
        joined = (join(self.codes[:, w, None, None], word) for w, word in enumerate(words))
        return _total(xp.bitwise_count(bits).astype(np.int32) for bits in joined)


class Hamming(_Bits):
    """The number of bits that differ."""

    kernel = "Hamming"

    @property
    def far(self) -> np.number:
        return np.int32(8 * self.codes.shape[1] * self.codes.itemsize + 1)

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Int32[Array, "queries rows"]:
        return self._count(jnp.bitwise_xor, codes)

    def between(self, words: Words) -> Int32[Any, "queries runs run"]:
        return self._count_words(operator.xor, words)


class SphericalHamming(_Bits):
    """The bits that differ, over 0.1 plus the bits set in both (Heo et al. 2012)."""

    kernel = "SphericalHamming"

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Float32[Array, "queries rows"]:
        return _ratio(self._count(jnp.bitwise_xor, codes), self._count(jnp.bitwise_and, codes))

    def between(self, words: Words) -> Float32[Any, "queries runs run"]:
        return _ratio(*(self._count_words(join, words) for join in (operator.xor, operator.and_)))


class Lookup(Scannable):
    """The sum over a code's bytes m of `tables[query, m, code[m]]`, as in product quantisation."""

    tables: Float32[Any, "queries bytes 256"]

    kernel, entry_shape, cost = "Lookup", (256,), 8

    @property
    def entries(self) -> Any:
        return self.tables

    def canonical(self) -> Self:
        tables = self.tables if isinstance(self.tables, Array) else np.asarray(self.tables)
        return self.holding(tables.astype(np.float32, copy=False))

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Float32[Array, "queries rows"]:
        tables = jnp.asarray(self.tables, jnp.float32)
        columns = _matching(as_rows(codes), tables.shape[-2]).T
        return _total(tables[..., m, byte] for m, byte in enumerate(columns))

    def between(self, words: Words) -> Float32[Any, "queries runs run"]:
        return _total(self._look_up(m, byte) for m, byte in enumerate(words))

    def _look_up(self, m: int, byte: Any) -> Any:
        """`tables[query, m, byte]`, by one flat index, which XLA fuses into the scan."""
        tables = self.tables
        query = tables.__array_namespace__().arange(len(tables))[:, None, None]
        places = query * (tables.shape[1] * 256) + m * 256 + byte.astype(query.dtype)
        if isinstance(tables, np.ndarray):
            return tables.take(places)
        return tables.ravel().at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _total(terms: Iterable[Any]) -> Any:
    """The sum from first to last, so that every scan rounds alike."""
    return functools.reduce(operator.add, terms)


def _ratio(differing: Any, shared: Any) -> Any:
    return differing.astype(np.float32) / (shared.astype(np.float32) + 0.1)


def _matching(codes: UInt8[Any, "rows bytes"], width: int) -> UInt8[Any, "rows bytes"]:
    if codes.shape[-1] != width:
        raise ValueError(f"the queries are for codes of {width} bytes, not {codes.shape[-1]}")
    return codes
