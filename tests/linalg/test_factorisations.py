from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from spdjax import linalg
from spdjax._kernels import available, dispatch
from spdjax.linalg.factorisations import cholesky, eigenvalues, eigh, inverse, last_pivot, rotation

on_cpu = pytest.mark.skipif(not available(), reason="needs a CPU, and the kernels on")
WIDTHS = pytest.mark.parametrize("d", [2, 7, 16, 37])


def definite(rng, d, count=19):
    frames = rng.normal(size=(count, 2 * d, d))
    return np.float32(frames.mT @ frames / d + np.eye(d))


def awkward(rng, d):
    """Lanes that converge at different speeds: ties, splits, either sign, and any scale."""
    q = np.linalg.qr(rng.normal(size=(19, d, d)))[0]
    values = rng.normal(size=(19, 1, d))
    q[:3] = np.eye(d)
    values[0], values[1], values[3:6, :, d // 3 :], values[10, :, 1:] = 1, 0, 0.1, 0
    values[11] = np.logspace(-12, 0, d)
    x = (q * values) @ q.mT
    x[6, : d // 2, d // 2 :] = x[6, d // 2 :, : d // 2] = 0
    x[7] = np.eye(d, k=1) + np.eye(d, k=-1)
    x[12] = x[7] + np.diag(abs(np.arange(d) - d // 2))  # Wilkinson's close pairs
    x[8], x[9], x[13] = 1e-25 * x[8], 1e25 * x[9], 1
    return x


@WIDTHS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_eigh_is_backward_stable(rng, d, dtype):
    x = awkward(rng, d).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        values, u = map(np.float64, eigh(x))
    x, tolerance = np.float64(x), 10 * (d + 2) * np.finfo(dtype).eps
    size = np.maximum(np.linalg.norm(x, 2, (1, 2)), 1e-30)[:, None]
    assert_allclose(values / size, np.linalg.eigvalsh(x) / size, rtol=0, atol=tolerance)
    assert abs(((u * values[:, None]) @ u.mT - x) / size[..., None]).max() < tolerance
    assert abs(u.mT @ u - np.eye(d)).max() < tolerance


@on_cpu
@pytest.mark.parametrize("d", [257, 318])
def test_wide_matrices_are_decomposed_as_well_as_by_lapack(rng, d):
    x = awkward(rng, d)
    x[14] = linalg.covariance(rng.normal(size=(41, d)))  # most eigenvalues are equal
    x[15] = definite(rng, d, 1) * np.outer(*[np.logspace(0, -5, d)] * 2)
    x[16] = x[7] * np.where(np.arange(d) % 21, 1, 1e-6) + np.diag(abs(np.arange(d) % 21 - 10))
    x[17, 3, 5] = np.nan
    x = np.float32(linalg.sym(x))
    assert "wide" in jax.jit(eigh).lower(x).as_text()
    results = [np.float64(y) for y in (*eigh(x), np.sort(eigenvalues(x)), x)]
    assert all(np.isnan(y[17]).all() for y in results[:3])
    values, u, alone, x = (np.delete(y, 17, 0) for y in results)
    exact, tolerance = np.linalg.eigvalsh(x), 40 * np.finfo(np.float32).eps
    size = np.maximum(abs(exact).max(1, keepdims=True), 1e-30)
    assert abs((values - exact) / size).max() < tolerance
    assert abs((alone - exact) / size).max() < 4 * tolerance
    assert abs(((u * values[:, None]) @ u.mT - x) / size[..., None]).max() < tolerance
    assert abs(u.mT @ u - np.eye(d)).max() < tolerance


@pytest.mark.parametrize("d", [2, 7, 16, 37, 301])
def test_triangular_forms_and_eigenvalues_match_numpy(rng, d):
    x = definite(rng, d)
    lower = np.linalg.cholesky(x)
    assert_allclose(cholesky(x), lower, atol=1e-5)
    assert_allclose(inverse(lower), np.linalg.inv(lower), atol=1e-5)
    shift = rng.uniform(0, 0.9, (19, 1, d)).astype(np.float32)
    expected = np.linalg.cholesky(x - shift * np.eye(d))[:, -1, -1]
    assert_allclose(last_pivot(x, shift), expected, rtol=1e-4)
    assert_allclose(np.sort(eigenvalues(x)), np.linalg.eigvalsh(x), rtol=1e-4)


@WIDTHS
def test_the_rotation_is_orthogonal_and_nearest_for_singular_matrices_too(rng, d):
    x = awkward(rng, d)
    x[14:] = x[14:] @ x[10:15] / 10
    x[3, 0], x[4, :, 0], x[5, 0] = 0, 0, x[5, 1]
    q = np.float64(rotation(np.float32(x)))
    assert abs(q.mT @ q - np.eye(d)).max() < 1e-4
    assert_allclose(np.sum(q * x, (1, 2)), np.linalg.svd(x)[1].sum(1), rtol=1e-4)


@on_cpu
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_does_not_depend_on_its_neighbours(rng, bad):
    x, others = definite(rng, 16), np.float32(awkward(rng, 16))
    others[4], others[5, 3, 3] = x[0], bad
    logs = linalg.logm(others)
    assert_array_equal(logs[4], linalg.logm(x)[0])
    assert np.isnan(logs[5]).all()


@on_cpu
def test_a_diagonal_matrix_keeps_its_eigenvalues_exactly(rng):
    values = np.sort(10 ** rng.uniform(-15, 15, (19, 7))).astype(np.float32)
    found, _ = eigh(values[..., None] * np.eye(7, dtype=np.float32))
    assert_array_equal(found, values)


def test_only_matrices_that_are_not_definite_get_nan(rng):
    x = definite(rng, 7)
    x[3, 2, 2], x[17] = -1, 0
    assert np.flatnonzero(np.isnan(cholesky(x)[:, 0, 0])).tolist() == [3, 17]


@on_cpu
def test_many_cores_give_the_same_results(rng, monkeypatch):
    monkeypatch.setattr(dispatch, "CORES", 64)
    monkeypatch.setattr(linalg.lapack, "CORES", 64)
    for count in 3, 1025:
        x = definite(rng, 5, count)
        assert_allclose(jax.vmap(eigh)(x)[0], np.linalg.eigvalsh(x), rtol=1e-5)


def test_calls_from_many_threads_agree(rng):
    x = definite(rng, 7, 500)
    twice = jax.jit(lambda x: eigh(x)[0] + eigh(2 * x)[0])
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: np.asarray(twice(x)), range(300)))
    assert_allclose(results[0], 3 * np.linalg.eigvalsh(x), rtol=1e-5)
    assert (np.array(results) == results[0]).all()
