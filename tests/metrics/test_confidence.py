import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from spdjax import metrics


def test_calibration_equals_scikit_learns_curve(rng):
    confidence = rng.uniform(0.3, 1, 500)
    right = rng.random(500) < confidence**2
    ours = metrics.calibration(confidence, right)
    accuracies, confidences = calibration_curve(right, confidence, n_bins=10)
    np.testing.assert_allclose([ours.accuracies, ours.confidences], [accuracies, confidences])
    assert ours.error == pytest.approx(confidence.mean() - right.mean())  # every bin is too sure
    assert metrics.calibration([1, 1], [True, False]).error == 0.5
    with pytest.raises(ValueError, match="from 0 to 1"):
        metrics.calibration([np.nan], [True])
    with pytest.raises(ValueError, match="a bool for each answer"):
        metrics.calibration([0.5, 0.5], [1, 2])  # labels, where it needs right or wrong
    with pytest.raises(ValueError, match="bins must"):
        metrics.calibration([0.5], [True], bins=0)
