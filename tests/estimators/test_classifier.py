import dataclasses
import pickle

import numpy as np
import pytest
from pyriemann import transfer
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import spdjax
from spdjax.estimators import SPDHashClassifier
from spdjax.train import RECIPES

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


def test_a_networks_features_reach_fit_whole(matrices):
    triangles = np.float16(matrices[:, *np.triu_indices(6)])
    arrays = np.stack([triangles, triangles], 1), np.ones((32, 2, 6), np.float32), np.full(32, 8)
    columns = {"labels": LABELS, "preprocessing": spdjax.features.Extractor("synthetic", "none")}
    sets = spdjax.data.PatchSets(*arrays, np.ones(32, bool), np.arange(32, dtype="u8"), **columns)
    ours = SPDHashClassifier().fit(sets).predict_proba(sets)
    np.testing.assert_array_equal(ours, spdjax.fit(sets).predict_proba(sets))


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


def test_every_setting_of_every_recipe_is_a_parameter(matrices):
    settings = {field.name for r in RECIPES.values() for field in dataclasses.fields(r)}
    assert set(SPDHashClassifier().get_params()) == settings | {"recipe", "random_state"}
    model = SPDHashClassifier(bits=12, epochs=30, sharpness=0.25).fit(matrices[:16], LABELS[:16])
    assert model.hasher_.settings["sharpness"] == 0.25
    assert model.n_features_in_ == 6


def test_the_decision_function_gives_log_odds(fitted, matrices):
    scores = fitted.decision_function(matrices[16:])
    np.testing.assert_allclose(expit(scores), fitted.predict_proba(matrices[16:])[:, 1], atol=1e-6)
    three = clone(fitted).fit(matrices[:16], np.arange(16) % 3)
    scores = three.decision_function(matrices[16:])
    np.testing.assert_allclose(softmax(scores, 1), three.predict_proba(matrices[16:]), atol=1e-6)


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_domain_of_weight_zero_is_not_trained_on(in_pipeline, fitted, matrices):
    wrong = np.concatenate([LABELS[:16], LABELS[16:][::-1]])
    encoded = transfer.encode_domains(matrices, wrong, np.repeat(["good", "bad"], 16))
    model = make_pipeline(clone(fitted)) if in_pipeline else clone(fitted)
    trained = transfer.TLClassifier("good", model, {"good": 1, "bad": 0}).fit(*encoded)
    np.testing.assert_array_equal(trained.predict_proba(matrices), fitted.predict_proba(matrices))


def test_groups_reach_the_recipe(fitted, matrices):
    groups = np.arange(16) // 4
    ours = clone(fitted).fit(matrices[:16], LABELS[:16], groups=groups).predict_proba(matrices)
    hasher = spdjax.fit(matrices[:16], LABELS[:16], groups=groups, bits=12, epochs=30)
    np.testing.assert_array_equal(ours, hasher.predict_proba(matrices))
    with pytest.raises(ValueError, match="groups"):
        clone(fitted).fit(matrices, LABELS, groups=groups)
