import jax
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from spdjax import data, linalg


def plain_covariance(frames):
    c = np.cov(frames.reshape(len(frames), -1).T)
    return c + 1e-3 * np.trace(c) * np.eye(len(c))


def test_sets_of_any_length_keep_their_order(rng):
    arrays = [rng.normal(size=(n, 3, 4)) for n in (30, 2, 7, 29, 5)]
    expected = np.stack([plain_covariance(a) for a in arrays])
    logs = linalg.vech(np.stack([scipy.linalg.logm(c) for c in expected]))
    sets = data.ImageSets.from_arrays(arrays)
    assert_allclose(data.covariances(sets), expected, atol=1e-5)
    assert_allclose(data.log_covariances(sets), logs, atol=3e-4)
    assert_allclose(data.log_covariances(expected), logs, atol=3e-4)


def test_uint8_frames_are_pixels(rng):
    frames = rng.integers(0, 256, (7, 3, 4), np.uint8)
    assert_allclose(data.covariances([frames])[0], plain_covariance(frames / 255), atol=1e-6)


def test_many_lengths_need_few_shapes(rng):
    shapes = set()
    sets = data.ImageSets.from_arrays([rng.normal(size=(n, 2)) for n in range(1, 49)])
    data.map_pooled(lambda x: shapes.add(x.factor.shape), sets)
    assert len(shapes) <= 5


def test_many_matrices_come_back_in_order():
    matrices = np.arange(1, 1101)[:, None, None] * np.eye(2)
    assert_allclose(data.map_pooled(jax.jit(linalg.trace), matrices), 2 * np.arange(1, 1101))


def test_singular_matrices_have_finite_features():
    matrices = np.stack([np.zeros((3, 3)), np.ones((3, 3)), np.eye(3)])
    assert np.isfinite(data.log_covariances(matrices)).all()


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.diag([1, np.nan, 1]), "NaN"),
        (np.diag([1, np.inf, 1]), "infinite"),
        (np.triu(np.ones((3, 3))), "not a symmetric"),
        (np.diag([1, -0.1, 1]), "eigenvalue of -0.1"),
    ],
)
def test_a_bad_matrix_is_named(matrix, cause):
    sets = data.Matrices(np.stack([np.eye(3), matrix, np.eye(3)]), names=["a", "b", "c"])
    with pytest.raises(ValueError, match=rf"set 1 \(b\).*{cause}"):
        data.checked(sets)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (1e30, "overflow")])
def test_a_bad_frame_is_named(value, cause):
    frames = np.zeros((2, 5, 2))
    frames[1, 3, 0] = value
    with pytest.raises(ValueError, match=f"set 1.*{cause}"):
        data.checked(list(frames))
