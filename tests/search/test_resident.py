import jax
import numpy as np
import pytest

from spdjax import Index
from spdjax.distances import Hamming, Lookup, SphericalHamming
from spdjax.search import resident


@pytest.mark.parametrize(
    ("kind", "shape"), [(Hamming, (3,)), (SphericalHamming, (2,)), (Lookup, (2, 2))]
)
def test_uneven_shards_give_one_devices_result(rng, problem, check, mesh, kind, shape):
    queries, codes = problem(kind, 3, 2501, 2)
    allowed = rng.random(2501) < 0.5
    with jax.default_device(jax.devices("cpu")[0]):
        index = Index.from_codes(codes, mesh=mesh(*shape))
        with jax.transfer_guard("disallow"):
            found, filtered = index.search(queries, 8), index.search(queries, 8, allowed=allowed)
        check(found, queries, codes, 8)
        check(filtered, queries, codes, 8, allowed)


@pytest.mark.parametrize("shards", [1, 2, 4])
def test_ties_keep_insertion_order_across_shards(monkeypatch, mesh, shards):
    monkeypatch.setattr(resident, "MIN_ROWS", 1)
    codes = np.array([[1], [2], [4], [8], [0], [16]], np.uint8)
    index = Index.from_codes(codes, mesh=mesh(shards))
    assert index.search(codes[4:5], 3)[1].tolist() == [[4, 0, 1]]
    index.remove(4)
    assert index.search(codes[4:5], 6)[1].tolist() == [[0, 1, 2, 3, 5, -1]]


@pytest.mark.parametrize(("blocks", "transfers"), [(0, 3), (1, 2), (3, 0)])
def test_what_does_not_fit_streams_from_the_host(monkeypatch, problem, check, blocks, transfers):
    monkeypatch.setattr(resident, "BLOCK_BYTES", 8 * 1024)
    queries, codes = problem(Hamming, 3, 2501, 2)
    placed = resident.Resident(codes, tuple(jax.devices()[:1]), budget=blocks * 1024 * 3)
    check(placed.search(queries, 8, None), queries, codes, 8)
    sent, put = [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda x, to: sent.append(x.shape) or put(x, to))
    check(placed.search(queries, 8, None), queries, codes, 8)
    assert sent.count((1024, 2)) == transfers


def test_only_each_shards_top_k_leaves_it(problem, mesh):
    queries, codes = problem(Hamming, 4, 3 * 1024, 2)
    placed = resident.Resident(codes, tuple(mesh(3).devices), None)
    arguments = placed.mesh, queries, codes, 8, np.ones(len(codes), bool)
    compiled = resident.search_shards.lower(*arguments).compile()
    assert [out.shape for out in compiled.out_info] == [(3, 4, 8)] * 2
    assert not any(op in compiled.as_text() for op in ("all-gather", "all-to-all", "collective-"))
