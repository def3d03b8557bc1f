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
