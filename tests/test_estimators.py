import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import spdjax
from spdjax.estimators import SPDHashClassifier

LABELS = np.array(["left", "right"] * 16, object)


@pytest.fixture(scope="module")
def trials():
    """Signals (trials, channels, time) whose class decides which channels are loud."""
    gains = np.where(LABELS[:, None] == "left", [4, 4, 1, 1, 1, 1], [1, 1, 1, 1, 4, 4])
    return np.random.default_rng(0).normal(size=(32, 6, 40)) * gains[..., None]


@pytest.fixture(scope="module")
def matrices(trials):
    return trials @ trials.mT / 40


@pytest.fixture(scope="module")
def fitted(matrices):
    return SPDHashClassifier(bits=12, epochs=30).fit(matrices[:16], LABELS[:16])


def test_it_is_spdjax_fit(fitted, matrices):
    hasher = spdjax.fit(matrices[:16], LABELS[:16].astype(str), bits=12, epochs=30)
    bits = fitted.transform(matrices[16:])
    assert bits.shape == (16, len(fitted.get_feature_names_out())) == (16, 12)
    np.testing.assert_array_equal(spdjax.codes.pack(bits), hasher.encode(matrices[16:]))


def test_loaded_sets_bring_their_labels(fitted, matrices):
    sets = spdjax.data.Matrices(matrices[:16], labels=LABELS[:16])
    np.testing.assert_array_equal(clone(fitted).fit(sets).predict(sets), fitted.predict(sets))
    with pytest.raises(ValueError, match="no labels"):
        clone(fitted).fit(matrices)


def test_predictions(fitted, matrices):
    assert is_classifier(fitted)
    assert fitted.score(matrices[16:], LABELS[16:]) > 0.9
    probabilities = fitted.predict_proba(matrices[16:])
    np.testing.assert_allclose(probabilities.sum(-1), 1, rtol=1e-5)
    expected = fitted.classes_[probabilities.argmax(-1)]
    np.testing.assert_array_equal(fitted.predict(matrices[16:]), expected, strict=True)


def test_clone_pickle_and_save(fitted, matrices, tmp_path):
    assert clone(fitted).get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(matrices)
    fitted.hasher_.save(tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(fitted)), spdjax.load(tmp_path / "model")):
        np.testing.assert_array_equal(copy.predict(matrices[16:]), fitted.predict(matrices[16:]))


def test_grid_search_after_pyriemann(trials):
    estimation = pytest.importorskip("pyriemann.estimation")
    pipeline = make_pipeline(estimation.Covariances(), SPDHashClassifier(bits=12, epochs=30))
    grid = {"spdhashclassifier__random_state": [0, np.random.RandomState(1)]}
    search = GridSearchCV(pipeline, grid, cv=2, refit=False, error_score="raise")
    assert search.fit(trials, LABELS).best_score_ > 0.9


def test_sets_of_unequal_length_feed_a_later_step(trials):
    sets = np.array([trial.T[: 33 + row % 7] for row, trial in enumerate(trials)], object)
    neighbours = KNeighborsClassifier(1, metric="hamming")
    pipeline = make_pipeline(SPDHashClassifier(bits=12, epochs=30), neighbours)
    assert pipeline.fit(sets[:16], LABELS[:16]).score(list(sets[16:]), LABELS[16:]) > 0.9


def test_continuous_targets_are_refused(matrices):
    with pytest.raises(ValueError, match="continuous"):
        SPDHashClassifier().fit(matrices, np.linspace(0, 1, 32))
