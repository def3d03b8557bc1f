import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import covariance as sklearn

from spdjax import linalg


def test_two_frames():
    frames = np.array([[1, 2, 3], [4, 5, 6]])
    assert_allclose(linalg.covariance(frames, ridge=0), np.full((3, 3), 4.5), rtol=1e-6)
    values = np.linalg.eigvalsh(linalg.covariance(frames))
    assert_allclose(values, [0.0135, 0.0135, 13.5135], atol=1e-5)


def test_a_masked_batch_gives_each_set_alone_whatever_the_padding(rng):
    frames = rng.normal(size=(3, 7, 4))
    mask = np.array([[1] * 7, [1, 1, 1, 0, 0, 0, 0], [0, 1, 0, 1, 1, 0, 1]], bool)
    frames[~mask] = np.nan
    plain = [np.cov(f[m].T) for f, m in zip(frames, mask, strict=True)]
    expected = [c + 1e-3 * np.trace(c) * np.eye(4) for c in plain]
    assert_allclose(linalg.covariance(frames, mask), expected, atol=1e-5)
    assert_allclose(jax.vmap(linalg.covariance)(frames, mask), expected, atol=1e-5)
    assert np.isfinite(jax.grad(lambda f: linalg.covariance(f, mask).sum())(frames)).all()


def test_frames_far_from_the_origin(rng):
    frames = 1e4 + rng.normal(size=(200, 4))
    assert_allclose(linalg.covariance(frames, ridge=0), np.cov(frames.T), atol=1e-3)


@pytest.mark.parametrize("shape", [(6, 10), (40, 10)])
@pytest.mark.parametrize(
    ("shrinkage", "oracle"),
    [
        ("ledoit-wolf", sklearn.LedoitWolf()),
        ("oas", sklearn.OAS()),
        (0.3, sklearn.ShrunkCovariance(shrinkage=0.3)),
    ],
)
def test_shrinkage_matches_scikit_learn(shape, shrinkage, oracle, rng):
    frames, n = rng.normal(size=shape) * np.arange(1, 11), shape[0] - 1
    ours = linalg.covariance(frames, np.arange(n + 1) < n, ridge=0, shrinkage=shrinkage)
    assert_allclose(ours, oracle.fit(frames[:n]).covariance_ * n / (n - 1), atol=1e-3)


@pytest.mark.parametrize("shrinkage", [None, "oas"])
def test_one_frame_gives_zero_with_a_finite_gradient(shrinkage):
    total = jax.value_and_grad(lambda f: linalg.covariance(f, shrinkage=shrinkage).sum())
    value, gradient = total(np.ones((1, 3)))
    assert value == 0
    assert np.isfinite(gradient).all()


def test_the_gaussian_embedding(rng):
    frames = rng.normal(2, size=(6, 3))
    mean = frames.mean(0)[:, None]
    expected = np.block([[np.cov(frames.T) + mean @ mean.T, mean], [mean.T, 1]])
    assert_allclose(linalg.covariance(frames, ridge=0, keep_mean=True), expected, atol=1e-5)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="mask"):
        linalg.covariance(np.ones((4, 3)), np.ones(3, bool))
    with pytest.raises(ValueError, match="shrinkage"):
        linalg.covariance(np.ones((4, 3)), shrinkage=1.5)
