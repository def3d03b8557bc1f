"""Binary codes packed into bytes, low bit first, exactly as Faiss packs them.

NumPy arrays stay on the host, and JAX arrays stay on their device or under `jit`.
"""

from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Real, Shaped, UInt, UInt8


def pack(bits: Shaped[ArrayLike, "*batch bits"]) -> UInt8[Any, "*batch bytes"]:
    """Pack bits given as bool, 0/1 or ±1. The last byte is filled with zeros."""
    bits = _namespace(bits).asarray(bits)
    if bits.dtype != bool:
        with suppress(jax.errors.TracerArrayConversionError):  # traced values cannot be checked
            _check_bits(np.asarray(bits))
        bits = bits > 0
    return _namespace(bits).packbits(bits, axis=-1, bitorder="little")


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
    return _namespace(codes).unpackbits(codes, axis=-1, bitorder="little").view(bool)[..., :bits]


def as_bytes(codes: Shaped[ArrayLike, "*batch words"]) -> UInt8[Any, "*batch bytes"]:
    """Packed codes as uint8. Wider unsigned words are split, low byte first."""
    words = _as_words(codes)
    if isinstance(words, np.ndarray):
        words = np.ascontiguousarray(words, words.dtype.newbyteorder("<"))
    return words.view(np.uint8)


def as_rows(codes: Shaped[ArrayLike, "rows *words"]) -> UInt8[Any, "rows bytes"]:
    """Several packed codes as uint8.

    A list of integers, or a vector of int64 or uint64, holds one 64-bit code per number. A
    negative number stands for its two's complement, which is how databases store such a code.
    """
    words = _as_words(codes)
    return as_bytes(words[:, None] if words.ndim == 1 and words.dtype.itemsize == 8 else words)


def _as_words(codes: Any) -> UInt[Any, "*batch words"]:
    """An array of unsigned words, with the same bits as `codes`."""
    words = _namespace(codes).asarray(codes)
    if words.ndim == 1 and words.dtype.kind in "fO" and _are_integers(codes):
        # NumPy rounds a list that has integers on both sides of 2**63, so start from the list.
        if code := next((code for code in map(int, codes) if not -(2**63) <= code < 2**64), None):
            raise ValueError(f"{code} does not fit a 64-bit code: give longer codes as uint8 rows")
        return np.array([int(code) % 2**64 for code in codes], np.uint64)
    if words.ndim == 1 and words.dtype.kind == "i" and words.dtype.itemsize == 8:
        return words.astype(np.uint64)
    if words.dtype.kind != "u" or words.ndim == 0:
        raise TypeError(
            f"packed codes must be rows of uint8, or a list of 64-bit integers, not {words.dtype} "
            f"of shape {words.shape}: convert bytes to uint8, and use spdjax.codes.pack for bits "
            "or from_signs for real values"
        )
    return words


def _are_integers(values: Any) -> bool:
    return all(isinstance(value, int | np.integer) for value in values)


def _check_bits(values: np.ndarray) -> None:
    ones = np.count_nonzero(values == 1)
    if all(ones + np.count_nonzero(values == unset) < values.size for unset in (0, -1)):
        raise ValueError(
            f"bits must be bool, 0/1 or ±1, but hold {np.unique(values)[:5].tolist()}: use "
            "from_signs for real values, and pass packed bytes as they are"
        )


def _namespace(x: ArrayLike) -> Any:
    return jnp if isinstance(x, Array) else np
