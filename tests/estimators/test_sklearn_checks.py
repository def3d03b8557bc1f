"""scikit-learn's own checks. They pass rows of features, so each row first becomes a matrix."""

import functools
import sys

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_array

from spdjax.estimators import MDM, Recenter, SPDHashClassifier, TangentSpace

METHODS = ["fit", "fit_transform", "transform", "predict", "predict_proba", "decision_function"]
REPEATS = "only the ratios of weights count, and a repeated set is a near-duplicate to the folds"


def taking_rows(method):
    @functools.wraps(method)
    def call(self, X, *args, **kwargs):
        if getattr(X, "ndim", 2) != 3:
            rows = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
            X = np.where(np.eye(rows.shape[1]), np.exp(np.arcsinh(rows))[:, None], 0)
        return method(self, X, *args, **kwargs)

    return call


def on_rows(cls, monkeypatch):
    def tags(self):
        tags = cls.__sklearn_tags__(self)
        tags.input_tags.two_d_array = True
        return tags

    methods = {name: taking_rows(getattr(cls, name)) for name in METHODS if hasattr(cls, name)}
    subclass = type("OnRows", (cls,), methods | {"__sklearn_tags__": tags, "__module__": "spdjax"})
    monkeypatch.setattr(sys.modules["spdjax"], "OnRows", subclass, raising=False)  # for pickle
    return subclass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "settings", "exempt"),
    [
        (MDM, {"metric": "euclid"}, {}),
        (TangentSpace, {"metric": "euclid"}, {}),
        (Recenter, {"metric": "euclid"}, {}),
        (
            SPDHashClassifier,
            {"bits": 8},
            {"check_sample_weight_equivalence_on_dense_data": REPEATS},
        ),
    ],
    ids=["MDM", "TangentSpace", "Recenter", "SPDHashClassifier"],
)
def test_scikit_learns_checks(cls, settings, exempt, monkeypatch):
    estimator = on_rows(cls, monkeypatch)(**settings)
    results = check_estimator(estimator, expected_failed_checks=exempt, on_fail=None, on_skip=None)
    assert len(results) > 40
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed, "\n".join(f"{name}: {str(error)[:300]}" for name, error in failed.items())
