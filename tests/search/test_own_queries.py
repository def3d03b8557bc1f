"""A user's own type of query is searched by its own distance."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from spdjax.codes import unpack
from spdjax.distances import Hamming
from spdjax.search import Index, top_k


class Weighted(struct.PyTreeNode):
    weights: np.ndarray  # shared by all queries
    codes: np.ndarray

    def to(self, codes):
        return jnp.float32(unpack(self.codes)[:, None] != unpack(codes)) @ self.weights


class Farthest(Hamming):
    def to(self, codes):
        return -jnp.float32(super().to(codes))


@pytest.fixture
def codes(rng):
    return rng.integers(0, 256, (700, 2), np.uint8)


@pytest.fixture(params=["weighted", "subclass"])
def own(request, monkeypatch, codes):
    """There are as many queries as weights, and they are searched in many blocks and batches."""
    monkeypatch.setattr("spdjax.distances.TABLE_BYTES", 2**12)
    monkeypatch.setattr("spdjax.search.queries.RESULTS", 30)
    weights = np.arange(16, dtype=np.float32)
    return Weighted(weights, codes[:16]) if request.param == "weighted" else Farthest(codes[:16])


def test_every_search_uses_the_types_own_distance(rng, own, codes, check):
    index, allowed = Index.from_codes(codes), rng.random(700) < 0.5
    table = np.asarray(own.to(codes))
    check(index.search(own, 5, allowed=allowed), own, codes, 5, allowed)
    np.testing.assert_array_equal(index.distances(own)[3:9, 100:], table[3:9, 100:])
    radius = np.median(table)
    assert [len(ids) for ids in index.radius_search(own, radius)[1]] == [*(table <= radius).sum(1)]


def test_devices_use_it_too(rng, own, codes, check, mesh):
    allowed = np.arange(700) % 300 == 0
    check(jax.jit(top_k, static_argnums=2)(own, codes, 4, allowed), own, codes, 4, allowed)
    check(Index.from_codes(codes, mesh=mesh(2)).search(own, 2), own, codes, 2)


def test_an_encoder_may_return_a_plain_object(codes):
    class Gaps:
        def __init__(self, values):
            self.values = np.asarray(values)

        def to(self, codes):
            return abs(self.values[:, None] - codes[:, 0])

    class Rounding:
        bits, query = 8, Gaps

        def encode(self, values):
            return np.uint8(values)[:, None]

    index = Index(Rounding())
    index.add([10, 20, 30])
    assert np.array(index.search([19.5], k=2)).tolist() == [[[0.5, 9.5]], [[1, 0]]]
    with pytest.raises(ValueError, match="query 1 is NaN"):
        index.search([1, np.nan])
