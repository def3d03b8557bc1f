"""Queries that know their distance to packed codes, and the encoders that make them."""

import functools
from typing import Any, Protocol

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float32, Int32, UInt8

from spdjax.codes import as_bytes


def _count(bits: UInt8[Array, "... bytes"]) -> Int32[Array, "..."]:
    return lax.population_count(bits).sum(-1, dtype=jnp.int32)


def _matching(codes: UInt8[Any, "rows bytes"], width: int) -> UInt8[Any, "rows bytes"]:
    codes = as_bytes(codes)
    if codes.shape[-1] != width:
        raise ValueError(f"the queries are for codes of {width} bytes, not {codes.shape[-1]}")
    return codes


class Hamming(struct.PyTreeNode):
    """The number of bits that differ."""

    codes: UInt8[Any, "queries bytes"]

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Int32[Array, "queries rows"]:
        queries = as_bytes(self.codes)[..., None, :]
        return _count(jnp.bitwise_xor(queries, _matching(codes, queries.shape[-1])))


class SphericalHamming(struct.PyTreeNode):
    """The bits that differ, over 0.1 plus the bits set in both (Heo et al. 2012)."""

    codes: UInt8[Any, "queries bytes"]

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Float32[Array, "queries rows"]:
        differing = Hamming(self.codes).to(codes)
        shared = _count(jnp.bitwise_and(as_bytes(self.codes)[..., None, :], as_bytes(codes)))
        return differing.astype(jnp.float32) / (shared.astype(jnp.float32) + 0.1)


class Lookup(struct.PyTreeNode):
    """The sum over a code's bytes m of `tables[query, m, code[m]]`, as in product quantisation."""

    tables: Float32[Any, "queries bytes 256"]

    def to(self, codes: UInt8[Any, "rows bytes"]) -> Float32[Array, "queries rows"]:
        tables = jnp.asarray(self.tables, jnp.float32)
        columns = _matching(codes, tables.shape[-2]).T
        terms = (tables[..., m, byte] for m, byte in enumerate(columns))
        return functools.reduce(jnp.add, terms)  # in the order of every scan, to round as they do


Queries = Hamming | SphericalHamming | Lookup


class Encoder(Protocol):
    """What an index needs: a frozen pytree that makes packed codes and owns their distance."""

    @property
    def bits(self) -> int: ...

    def encode(self, items: Any) -> UInt8[Any, "items bytes"]: ...

    def query(self, items: Any) -> Queries: ...
