import jax
import numpy as np
import pytest

from spdjax import features
from spdjax.features import Moments


def literal(tokens, weights, by_length, ddof=1):
    d, steps = tokens.shape[-1], np.diff(tokens, axis=0)
    covariance = np.cov(tokens.reshape(-1, d).T, aweights=np.tile(weights, len(tokens)), ddof=ddof)
    each = weights * np.linalg.norm(steps, axis=-1) ** by_length
    return covariance, np.einsum("fp,fpi,fpj->ij", each, steps, steps) / each.sum()


@pytest.mark.parametrize("weighted", [False, True])
def test_both_matrices_equal_their_formulas_under_a_mask(rng, weighted):
    tokens, lengths = rng.normal(2, 1, (2, 5, 6, 4)), np.array([5, 3])
    mask = np.arange(5) < lengths[:, None]
    padded = np.where(mask[..., None, None], tokens, np.nan)
    weights = features.central_weights(2, 3) if weighted else np.ones(6)
    given = (weights,) if weighted else ()
    layers = features.AppearancePool(), features.ChangePool(by_length=weighted)
    pooled = [jax.jit(layer.apply)({}, padded, mask, *given) for layer in layers]
    for row, length in enumerate(lengths):
        for ours, plain in zip(
            pooled, literal(tokens[row, :length], weights, weighted), strict=True
        ):
            ridged = plain + 1e-3 * np.trace(plain) * np.eye(4)
            np.testing.assert_allclose(ours[row], ridged, atol=1e-5)


def test_a_still_has_no_change_and_a_finite_gradient(rng):
    tokens = np.float32(rng.normal(size=(1, 7, 4)))
    assert not features.change(tokens).any()
    assert not Moments.of(tokens, np.ones(7)).change.any()
    gradient = jax.grad(lambda x: features.change(x, by_length=True).sum())(tokens.repeat(2, 0))
    assert not gradient.any()


def test_moments_of_parts_add_up_to_the_whole(rng):
    tokens, weights = rng.normal(2, 1, (7, 6, 4)), features.central_weights(3, 2)
    parts = Moments.of(tokens[:3], weights), Moments.of(tokens[3:], weights, tokens[2])
    total = Moments.sum([Moments.empty(4), *parts])
    expected = literal(tokens, weights, by_length=True, ddof=0)
    np.testing.assert_allclose([total.appearance, total.change], expected, atol=1e-4)
    assert total.frames == 7
