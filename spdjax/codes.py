"""Binary codes as bytes, low bit first: byte for byte what Faiss uses.

NumPy arrays stay on the host, and JAX arrays stay on their device or under `jit`.
"""

from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Real, Shaped, UInt8


def pack(bits: Shaped[ArrayLike, "*batch bits"]) -> UInt8[Any, "*batch bytes"]:
    """Pack bits given as bool, 0/1 or ±1. The last byte is filled with zeros."""
    bits = _namespace(bits).asarray(bits)
    if bits.dtype != bool:
        with suppress(jax.errors.TracerArrayConversionError):  # traced values cannot be checked
            _check_bits(np.asarray(bits))
        bits = bits > 0
    if isinstance(bits, Array):
        return jnp.packbits(bits, axis=-1, bitorder="little")
    *batch, count = bits.shape
    if count % 8:
        bits, given = np.zeros((*batch, count + -count % 8), bool), bits
        bits[..., :count] = given
    # NumPy packs one long row many times sooner than short ones, and unpacks it sooner too.
    return np.packbits(bits, bitorder="little").reshape(*batch, bits.shape[-1] // 8)


def from_signs(values: Real[ArrayLike, "*batch bits"]) -> UInt8[Any, "*batch bytes"]:
    """Pack one bit for each value, set where the value is at least 0."""
    values = _namespace(values).asarray(values)
    if values.dtype.kind in "bu":
        raise TypeError(f"{values.dtype} values have no signs: use pack for bits")
    return pack(values >= 0)


def unpack(
    codes: UInt8[ArrayLike, "*batch bytes"], bits: int | None = None
) -> Bool[Any, "*batch bits"]:
    """The first `bits` bits of each code, by default all."""
    codes = as_bytes(codes)
    if bits is not None and not 0 <= bits <= 8 * codes.shape[-1]:
        raise ValueError(f"codes of {codes.shape[-1]} bytes do not hold {bits} bits")
    flat = _namespace(codes).unpackbits(codes, bitorder="little").view(bool)
    return flat.reshape(*codes.shape[:-1], 8 * codes.shape[-1])[..., :bits]


def as_bytes(codes: Shaped[ArrayLike, "*batch words"]) -> UInt8[Any, "*batch bytes"]:
    """Packed codes as uint8. Wider unsigned words are split, low byte first."""
    codes = _namespace(codes).asarray(codes)
    if codes.dtype.kind != "u" or codes.ndim == 0:
        raise TypeError(
            f"packed codes must be an array of uint8 or wider unsigned words, not {codes.dtype} of "
            f"shape {codes.shape}: use spdjax.codes.pack for bits, or from_signs for real values"
        )
    if isinstance(codes, np.ndarray):
        codes = np.ascontiguousarray(codes, codes.dtype.newbyteorder("<"))
    return codes.view(np.uint8)


def as_rows(codes: Shaped[ArrayLike, "rows *words"]) -> UInt8[Any, "rows bytes"]:
    """Several packed codes as uint8. A vector of uint64 has one code in each word."""
    codes = _namespace(codes).asarray(codes)
    return as_bytes(codes[:, None] if codes.ndim == 1 and codes.dtype == np.uint64 else codes)


def _check_bits(values: np.ndarray) -> None:
    ones = np.count_nonzero(values == 1)
    if all(ones + np.count_nonzero(values == unset) < values.size for unset in (0, -1)):
        raise ValueError(
            f"bits must be bool, 0/1 or ±1, but hold {np.unique(values)[:5].tolist()}: use "
            "from_signs for real values, and pass packed bytes as they are"
        )


def _namespace(x: ArrayLike) -> Any:
    return jnp if isinstance(x, Array) else np
