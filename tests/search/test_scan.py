import re

import jax
import numpy as np
import pytest

from spdjax.distances import Hamming, Lookup, SphericalHamming
from spdjax.search import scan, top_k

KINDS = [Hamming, SphericalHamming, Lookup]


@pytest.mark.parametrize("kind", KINDS)
def test_top_k_with_a_filter(rng, problem, check, kind):
    queries, codes = problem(kind, 5, 9001, 5)
    allowed = rng.random(9001) < 0.5
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        found = top_k(queries, codes, 3, allowed)
    check(found, queries, codes, 3, allowed)


@pytest.mark.parametrize(("rows", "k"), [(0, 2), (3, 5), (1000, 200)])
def test_any_k(problem, check, rows, k):
    queries, codes = problem(Hamming, 2, rows, 32)
    check(top_k(queries.codes, codes, k), queries, codes, k)


@pytest.mark.parametrize(("kind", "count"), [(Hamming, 19), (Hamming, 1), (Lookup, 1)])
def test_one_query_and_several_tiles(monkeypatch, problem, check, kind, count):
    monkeypatch.setattr(scan, "WORK", 2**12)
    queries, codes = problem(kind, count, 9001, 2)
    check(top_k(queries, codes, 2), queries, codes, 2)


def test_under_jit_and_vmap_with_x64(problem, check):
    queries, codes = problem(Hamming, 4, 600, 8)
    queries, codes = queries.codes.reshape(2, 2, 8), codes.reshape(2, 300, 8)
    with jax.enable_x64():
        distances, rows = jax.jit(jax.vmap(lambda q, c: top_k(q, c, 4)))(queries, codes)
    for i in range(2):
        check((distances[i], rows[i]), Hamming(queries[i]), codes[i], 4)


def test_ties_keep_insertion_order():
    codes = np.array([[1], [2], [4], [8], [0], [16]], np.uint8)
    assert top_k(codes[4:5], codes, 3)[1].tolist() == [[4, 0, 1]]


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("kind", KINDS)
def test_lowers_for_accelerators_with_no_callback(problem, kind, platform):
    search = jax.jit(lambda queries, codes: top_k(queries, codes, 20))
    module = jax.export.export(search, platforms=[platform])(*problem(kind, 8, 9001, 2))
    assert [out.shape for out in module.out_avals] == [(8, 20)] * 2
    assert not re.search(r"custom_call @\w*callback", module.mlir_module())


def test_bad_arguments_are_named():
    codes = np.zeros((4, 2), np.uint8)
    with pytest.raises(ValueError, match=r"\(4, 1\) do not match codes of 2 bytes"):
        top_k(codes[:, :1], codes, 1)
    with pytest.raises(ValueError, match="at least 1, not 0"):
        top_k(codes, codes, 0)
    with pytest.raises(ValueError, match="a bool for each of 4 codes"):
        top_k(codes, codes, 1, np.arange(4))
