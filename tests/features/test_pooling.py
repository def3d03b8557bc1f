import numpy as np

from spdjax import features
from spdjax.features import Moments


def literal(tokens):
    d = tokens.shape[-1]
    steps = np.diff(tokens, axis=0).reshape(-1, d)
    return np.cov(tokens.reshape(-1, d).T), steps.T @ steps / len(steps)


def test_both_matrices_equal_their_formulas_under_a_mask(rng):
    tokens, lengths = rng.normal(2, 1, (2, 5, 7, 4)), np.array([5, 3])
    mask = np.arange(5) < lengths[:, None]
    padded = np.where(mask[..., None, None], tokens, np.nan)
    pooled = features.appearance(padded, mask), features.change(padded, mask)
    for row, length in enumerate(lengths):
        for ours, plain in zip(pooled, literal(tokens[row, :length]), strict=True):
            ridged = plain + 1e-3 * np.trace(plain) * np.eye(4)
            np.testing.assert_allclose(ours[row], ridged, atol=1e-5)


def test_one_frame_has_no_change(rng):
    tokens = rng.normal(size=(1, 7, 4))
    assert not features.change(tokens).any()
    assert not Moments.of(tokens).change.any()


def test_moments_of_parts_add_up_to_the_whole(rng):
    tokens = rng.normal(2, 1, (7, 5, 4))
    total = Moments.sum([Moments.of(tokens[:3]), Moments.of(tokens[3:], tokens[2])])
    np.testing.assert_allclose([total.appearance, total.change], literal(tokens), atol=1e-4)
    np.testing.assert_allclose(total.mean, tokens.mean((0, 1)), atol=1e-5)
