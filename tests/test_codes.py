import jax
import numpy as np
import pytest

import spdjax
from spdjax import codes


@pytest.mark.parametrize("bits", [1, 12, 64])
def test_unpack_undoes_pack_on_the_host_and_under_jit(rng, bits):
    values = rng.normal(size=(2, 3, bits)).astype(np.float32)
    packed = codes.from_signs(values)
    assert type(packed) is np.ndarray
    assert (packed.dtype, packed.shape) == (np.uint8, (2, 3, -(-bits // 8)))
    np.testing.assert_array_equal(codes.unpack(packed, bits), values >= 0)
    np.testing.assert_array_equal(jax.jit(codes.from_signs)(values), packed)
    np.testing.assert_array_equal(jax.jit(codes.pack)(np.sign(values)), packed)
    np.testing.assert_array_equal(jax.jit(lambda x: codes.unpack(x, bits))(packed), values >= 0)


def test_the_low_bit_comes_first_and_zero_sets_it():
    assert codes.from_signs([0.0, -1, -0.0, -1, -1, -1, -1, -1, 2]).tolist() == [5, 1]


def test_bytes_are_those_of_faiss(rng):
    faiss = pytest.importorskip("faiss")
    values = rng.normal(size=(5, 24)).astype(np.float32)
    theirs = faiss.IndexLSH(24, 24, False, False).sa_encode(values)
    np.testing.assert_array_equal(codes.from_signs(values), theirs)


@pytest.mark.parametrize("values", [[119, 97], [-1, 0, 1], [0.5, 1], [np.nan, 1]])
def test_other_values_are_not_bits(values):
    with pytest.raises(ValueError, match="bool, 0/1 or ±1"):
        codes.pack(values)


@pytest.mark.parametrize("dtype", ["<u8", ">u8"])
def test_wide_words_split_low_byte_first(dtype):
    assert codes.as_bytes(np.array([[1 << 40]], dtype)).tolist() == [[0, 0, 0, 0, 0, 1, 0, 0]]


def test_unpack_refuses_what_is_not_packed():
    with pytest.raises(TypeError, match="uint8"):
        codes.unpack(np.ones((2, 8), bool))
    with pytest.raises(ValueError, match="2 bytes do not hold 17 bits"):
        codes.unpack(np.ones((1, 2), np.uint8), 17)


WORDS = [0, 1, 2**63 + 1, 2**64 - 1]
SIGNED = [0, 1, 1 - 2**63, -1]


@pytest.mark.parametrize(
    "given",
    [
        WORDS,
        tuple(SIGNED),
        np.array(SIGNED, ">i8"),
        np.array(WORDS, object),
        [np.int64(0), 1, np.uint64(2**63 + 1), -1],
    ],
)
def test_integers_are_64_bit_codes(given):
    expected = [list(word.to_bytes(8, "little")) for word in WORDS]
    assert codes.as_rows(given).tolist() == expected
    index = spdjax.Index.from_codes(given)
    assert index.codes.tolist() == expected
    distances, ids = index.search(given, k=4)
    assert ids[:, 0].tolist() == [0, 1, 2, 3]
    assert distances[0].tolist() == [0, 1, 2, 64]


def test_what_could_be_something_else_is_not_taken_for_64_bit_codes():
    for values in ([[0, 1], [1, 0]], [True, False], [1.0, 2.0], np.int32([1, 2])):
        with pytest.raises(TypeError, match="uint8"):
            codes.as_rows(values)
    with pytest.raises(ValueError, match=f"{2**64} does not fit"):
        codes.as_rows([1, 2**64])
