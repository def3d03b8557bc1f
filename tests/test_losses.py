from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import log_loss

from spdjax import losses


def test_the_three_terms_match_their_formulas_and_ignore_padding(rng):
    b, labels, mask = rng.uniform(-1, 1, (7, 3)), np.arange(7) % 3, np.arange(7) < 5
    pairs = [
        np.log1p(np.exp(b[i] @ b[j])) - (labels[i] == labels[j]) * b[i] @ b[j]
        for i, j in combinations(range(5), 2)
    ]
    softmax = np.exp(b) / np.exp(b).sum(1, keepdims=True)
    expected = [
        log_loss(labels[:5], softmax[:5]),
        np.mean(pairs),
        sum(pairs),
        (1 - abs(b[:5])).sum(),
    ]
    for x, y, m in [(b, labels, mask), (b[:5], labels[:5], None)]:
        ours = [
            losses.classification(x, y, m),
            losses.pairwise(x, y, m),
            losses.pairwise(x, y, m, "sum"),
            losses.quantisation(x, m),
        ]
        assert ours == pytest.approx(expected, rel=1e-5)


def test_long_codes_and_a_batch_of_one_are_finite():
    assert losses.pairwise(np.ones((2, 1024)), np.array([0, 1])) == 1024
    assert losses.pairwise(np.ones((1, 4)), np.array([0])) == 0


def test_the_central_loss_matches_its_formula_and_ignores_padding(rng):
    b, labels, centres = rng.uniform(-1, 1, (7, 4)), np.arange(7) % 3, losses.class_centres(3, 4)
    odds = np.exp(8 * b[:5] @ centres.T / 4)
    entropy = log_loss(labels[:5], odds / odds.sum(1, keepdims=True))
    expected = np.mean((b - centres[labels])[:5] ** 2) + entropy
    ours = losses.central(np.float32(b), labels, centres, np.arange(7) < 5)
    assert ours == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="do not fit"):
        losses.central(np.float32(b), labels, centres[:, :3])


@pytest.mark.parametrize(("classes", "length", "gap"), [(2, 32, 32), (45, 32, 11), (150, 42, 13)])
def test_class_centres_lie_far_apart(classes, length, gap):
    centres = losses.class_centres(classes, length, seed=0)
    assert (length - centres @ centres.T)[np.triu_indices(classes, 1)].min() / 2 >= gap
