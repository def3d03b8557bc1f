import numpy as np
import pytest
from scipy.spatial.distance import cdist

from spdjax.codes import pack, unpack
from spdjax.distances import Hamming, Lookup, SphericalHamming


def test_hamming_matches_scipy(rng):
    a, b = (rng.integers(0, 256, (n, 5), np.uint8) for n in (3, 7))
    np.testing.assert_allclose(Hamming(a).to(b), 40 * cdist(unpack(a), unpack(b), "hamming"))


@pytest.mark.parametrize("bits", [12, 256])
def test_opposite_codes_differ_in_every_bit(bits):
    assert Hamming(pack(np.ones((1, bits)))).to(pack(np.zeros((1, bits)))).item() == bits


@pytest.mark.parametrize("form", [lambda x: x == 1, lambda x: x, lambda x: 2.0 * x - 1])
def test_every_form_of_bits_gives_one_distance(form):
    a, b = (pack(form(np.array([x]))) for x in ([1, 0, 1, 0], [0, 1, 0, 1]))
    assert Hamming(a).to(b).item() == 4


def test_a_query_needs_no_leading_axis_but_must_match_the_codes(rng):
    codes = rng.integers(0, 256, (4, 3), np.uint8)
    np.testing.assert_array_equal(Hamming(codes[1]).to(codes), Hamming(codes).to(codes)[1])
    assert Hamming(codes[:0]).to(codes).shape == Hamming(codes).to(codes[:0]).shape[::-1] == (0, 4)
    with pytest.raises(ValueError, match="codes of 2 bytes, not 3"):
        Hamming(codes[:, :2]).to(codes)


def test_uint64_codes_stay_whole():
    assert Hamming(np.array([[0]], np.uint64)).to(np.array([[1 << 40]], np.uint64)).item() == 1


def test_spherical_hamming():
    a = pack([[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]])
    b = pack([[1, 0, 1, 0], [0, 0, 1, 1], [0, 0, 0, 0]])
    np.testing.assert_allclose(np.diag(SphericalHamming(a).to(b)), [2 / 1.1, 40, 0], rtol=1e-6)


@pytest.mark.parametrize("width", [1, 5, 8, 12])
def test_spherical_hamming_matches_counting_the_bits(rng, width):
    a, b = (rng.integers(0, 256, (n, width), np.uint8) for n in (3, 7))
    x, y = unpack(a)[:, None], unpack(b)
    expected = (x != y).sum(-1) / ((x & y).sum(-1) + 0.1)
    np.testing.assert_allclose(SphericalHamming(a).to(b), expected, rtol=1e-6)


def test_lookup_sums_one_entry_for_each_byte(rng):
    tables, codes = rng.random((2, 3, 256)), rng.integers(0, 256, (4, 3), np.uint8)
    expected = [[table[[0, 1, 2], code].sum() for code in codes] for table in tables]
    np.testing.assert_allclose(Lookup(tables).to(codes), expected, rtol=1e-6)
