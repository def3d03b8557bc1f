"""The CPU's scans, in NumPy and in Numba, against JAX."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import jax
import numpy as np
import pytest

import spdjax
from spdjax._kernels import scan
from spdjax._kernels.scan import compiled as kernels
from spdjax.distances import Hamming, Lookup, SphericalHamming
from spdjax.search import Index, host, top_k


@pytest.fixture(autouse=True)
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(scan, "WORTH_KERNELS", 0)
    monkeypatch.setattr(scan, "WORTH_THREADS", 0)
    monkeypatch.setattr(kernels, "THREADS", 3)


@pytest.mark.parametrize(
    ("kind", "width"),
    [(Hamming, w) for w in (2, 8, 13, 32)] + [(SphericalHamming, 12), (Lookup, 3), (Lookup, 17)],
)
def test_kernels_equal_the_plain_formula(rng, compiled, problem, check, kind, width):
    queries, codes = problem(kind, 70, 3001, width)
    index, allowed = Index.from_codes(codes), rng.random(3001) < 0.7
    for k in (1, 10, 1000, 3005):
        found = index.search(queries, k)
        check(found, queries, codes, k)
        few = index.search(jax.tree.map(lambda x: x[:2], queries), k)  # scored one at a time
        np.testing.assert_array_equal(few, [x[:2] for x in found])
    check(index.search(queries, 10, allowed=allowed), queries, codes, 10, allowed)
    np.testing.assert_array_equal(index.distances(queries), jax.jit(kind.to)(queries, codes))


@pytest.mark.parametrize(
    ("change", "rounds"),
    [
        (lambda tables: tables, True),
        (lambda tables: tables * np.float32(1e-30), True),
        (lambda tables: tables + np.float32(1e7), False),  # float32 sums tie
        (lambda tables: tables + np.float32(1e6) * (np.arange(256) == 9), False),  # units are wide
        (lambda tables: 0 * tables, False),
    ],
)
def test_rounded_tables_are_trusted_only_where_they_decide(
    rng, monkeypatch, compiled, check, change, rounds
):
    plain = Mock(wraps=host.nearest)
    monkeypatch.setattr(host, "nearest", plain)
    queries = Lookup(change(rng.normal(size=(20, 3, 256)).astype(np.float32)))
    codes = rng.integers(0, 256, (20_001, 3), np.uint8)
    codes[-100:] = codes[:100]
    check(Index.from_codes(codes).search(queries, 5), queries, codes, 5)
    assert plain.called != rounds


def test_kernels_equal_top_k(compiled, problem):
    queries, codes = problem(Hamming, 40, 20_000, 8)
    np.testing.assert_array_equal(host.search(queries, codes, 9, None), top_k(queries, codes, 9))


@pytest.mark.parametrize("kind", [Hamming, SphericalHamming, Lookup])
def test_numpy_equals_the_plain_formula_in_small_blocks(monkeypatch, problem, check, kind):
    monkeypatch.setattr(host, "BLOCK_BYTES", 16 * 70)
    monkeypatch.setattr("spdjax.distances.TABLE_BYTES", 900)
    queries, codes = problem(kind, 5, 300, 6)
    allowed = np.arange(300) > 135
    check(Index.from_codes(codes).search(queries, 9, allowed=allowed), queries, codes, 9, allowed)


@pytest.mark.parametrize("rows", range(1, 7))
def test_ties_keep_insertion_order_for_any_block(monkeypatch, rows):
    monkeypatch.setattr(host, "BLOCK_BYTES", 16 * rows)
    codes = np.array([[1], [2], [4], [8], [0], [16]], np.uint8)
    assert Index.from_codes(codes).search(codes[4:5], 3)[1].tolist() == [[4, 0, 1]]


def test_threads_search_at_once_beside_faiss(compiled, problem):
    faiss = pytest.importorskip("faiss")
    queries, codes = problem(Hamming, 64, 20_000, 8)
    flat = faiss.IndexBinaryFlat(64)
    flat.add(Index.from_codes(codes).codes)
    index = Index.from_codes(flat.reconstruct_n(0, flat.ntotal))
    np.testing.assert_array_equal(index.codes, codes)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda x: x.search(queries.codes, 10)[0], [flat, index, index] * 4))
    np.testing.assert_array_equal(found, [found[0]] * 12)


def test_the_work_area_does_not_grow_with_the_queries(monkeypatch, compiled, problem):
    monkeypatch.setattr("spdjax.search.queries.RESULTS", 2**14)
    queries, codes = problem(Hamming, 20_000, 2000, 8)
    index = Index.from_codes(codes)
    index.search(queries, 50)  # loads every kernel that it needs
    tracemalloc.start()
    found = index.search(queries, 50)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    resized = found[1].nbytes  # which NumPy 2.5 counts twice for a moment
    assert peak - sum(x.nbytes for x in found) < resized + 2**21
    np.testing.assert_array_equal([x[-64:] for x in found], index.search(queries.codes[-64:], 50))


def test_a_small_search_never_imports_numba_however_often_it_is_made():
    script = """
import sys, numpy, spdjax
codes = numpy.zeros((5_000, 8), numpy.uint8)
index = spdjax.Index.from_codes(codes)
for _ in range(400):
    index.search(codes[:10])
print("numba" in sys.modules)
"""
    root = Path(spdjax.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root).strip() == b"False"
