from functools import partial

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.geometry.base import logm
from pyriemann.geometry.distance import pairwise_distance
from pyriemann.geometry.geodesic import geodesic_riemann
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression

import spdjax
from spdjax import data
from spdjax.baselines import CDL, RMML, SPDML, base, squared_distances

FITS = {
    "lda": CDL.fit,
    "pls": partial(CDL.fit, variant="pls"),
    "rmml": partial(RMML.fit, t=0.8),
    "airm": partial(SPDML.fit, width=6),
    "stein": partial(SPDML.fit, metric="stein", width=6),
}
every_method = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


def matrices(sets):
    return data.covariances(sets).astype(np.float64)


@every_method
def test_a_saved_model_classifies_frames_and_matrices_alike(sets, fit, tmp_path):
    train, test = sets.split()
    fit(train).save(tmp_path / "model")
    model = spdjax.load(tmp_path / "model")
    assert np.mean(model.predict(test) == test.labels) > 0.6
    assert_allclose(model.distances(matrices(test)), model.distances(test), rtol=5e-3, atol=1e-3)
    with pytest.raises(ValueError, match="3 features, but the training sets had 12"):
        model.predict(np.eye(3)[None])


@every_method
def test_singular_and_repeated_sets_and_a_class_of_one(sets, fit):
    train, _ = sets.split()
    x = matrices(train)
    x[0], x[1], x[2] = 0, 1, x[5]
    model = fit(x, [*train.labels[:-1], "yak"])
    assert np.isfinite(model.distances(x)).all()


@pytest.mark.parametrize("method", [CDL, RMML, SPDML])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "no labels"),
        ([0, 1], "3 sets, but the labels have shape"),
        ([1, 1, 1], "at least 2 classes"),
        ([0, 1, np.nan], "set 2 has no label"),
        (["a", "", "b"], "set 1 has no label"),
    ],
)
def test_bad_labels_are_named(method, labels, message):
    with pytest.raises(ValueError, match=message):
        method.fit(np.ones((3, 2, 2)), labels)


@every_method
def test_a_nan_matrix_is_named(sets, fit):
    train, _ = sets.split()
    x = matrices(train)
    x[7, 0, 0] = np.nan
    with pytest.raises(ValueError, match="set 7 holds NaN"):
        fit(x, train.labels)


@pytest.mark.parametrize(
    "fit",
    [
        partial(CDL.fit, variant="qda"),
        partial(RMML.fit, t=2),
        partial(SPDML.fit, metric="logeuclid"),
        partial(SPDML.fit, width=13),
    ],
)
def test_bad_settings_are_named(sets, fit):
    with pytest.raises(ValueError, match=f"{next(iter(fit.keywords))} must be"):
        fit(sets)


def test_cdl_is_kernel_lda(sets):
    train, test = sets.split()
    a, b = (logm(matrices(part)).reshape(16, -1) for part in (train, test))
    kernel, centring = a @ a.T, np.eye(16) - 1 / 16
    centred = centring @ kernel @ centring
    groups = [centred[train.labels == name] for name in set(train.labels)]
    between = sum(len(rows) * np.outer(rows.mean(0), rows.mean(0)) for rows in groups)
    leading = scipy.linalg.eigh(between, centred @ centred + 0.01 * np.eye(16))[1][:, -2:]
    leading /= np.sqrt(np.diag(leading.T @ kernel @ leading))
    expected = cdist(b @ a.T @ leading, kernel @ leading, "sqeuclidean")
    assert_allclose(CDL.fit(train).distances(test), expected, rtol=1e-3, atol=1e-3)


def test_cdl_is_scikit_learns_pls(sets):
    train, test = sets.split()
    classes = np.unique(train.labels)
    targets = train.labels[:, None] == classes
    pls = PLSRegression(2, scale=False, tol=1e-14).fit(data.log_covariances(train), targets)
    responses = pls.predict(data.log_covariances(test))
    model = CDL.fit(train, variant="pls")
    assert_allclose(model.embed(test) + targets.mean(0), responses, atol=1e-4)
    assert_array_equal(model.predict(test), classes[responses.argmax(1)])


def test_rmml_is_its_sums_over_pairs(sets):
    train, test = sets.split()
    a, b = logm(matrices(train)), logm(matrices(test))
    squares, same = (a[:, None] - a) @ (a[:, None] - a), train.labels[:, None] == train.labels
    within, between = squares[same].sum(0) / 2, squares[~same].sum(0) / 2
    metric = geodesic_riemann(np.linalg.inv(within), between, 0.3)
    expected = np.einsum("ab,ijbc,ijca->ij", metric, b[:, None] - a, b[:, None] - a)
    assert_allclose(RMML.fit(train, t=0.3).distances(test), expected, rtol=1e-3)


def test_rmml_chooses_t_to_suit_the_data(rng):
    labels = np.arange(20) % 2
    logs = rng.normal(size=(20, 12))
    logs[:, 0] = 0.1 * labels + 0.01 * logs[:, 0]  # only a small t hears this quiet axis
    x = np.exp(logs)[:, None] * np.eye(12)
    assert RMML.fit(x, labels).t < 0.5


def test_rmml_finds_that_eth80_needs_a_large_t(real_data):
    train, test = data.load(real_data / "eth80_20x20").split()
    model = RMML.fit(train)
    assert model.t > 0.5
    assert np.mean(model.predict(test) == test.labels) >= 0.9


@pytest.mark.parametrize(("metric", "name"), [("airm", "riemann"), ("stein", "logdet")])
def test_spdml_lowers_its_cost_with_an_orthonormal_weight(sets, metric, name):
    train, _ = sets.split()
    x, same = matrices(train), train.labels[:, None] == train.labels
    full = pairwise_distance(x, metric=name)
    friends = np.where(same, full, np.inf).argsort(1)[:, 1:4]
    partners = np.c_[friends, np.where(same, np.inf, full).argmin(1)]

    def cost(w):
        table = pairwise_distance(w.T @ x @ w, metric=name, squared=True)
        return np.sum(np.take_along_axis(table, partners, 1) * [1, 1, 1, -1])

    weights = [SPDML.fit(train, metric=metric, width=6, steps=steps).weight for steps in (0, 3, 20)]
    assert_array_equal(weights[0], np.eye(12, 6))
    assert cost(weights[0]) > cost(weights[1]) > cost(weights[2])
    assert_allclose(weights[2].T @ weights[2], np.eye(6), atol=1e-5)


@pytest.mark.parametrize(("axis", "width"), [(0, 2), (5, 6)])
def test_spdml_is_wide_only_where_that_helps(rng, axis, width):
    labels = np.arange(32) % 2
    frames = rng.normal(size=(32, 5, 12)) * (1 + 30 * labels[:, None, None] * np.eye(12)[axis])
    assert SPDML.fit(data.ImageSets.from_arrays(frames, labels), steps=0).width == width


def test_distances_in_blocks(rng, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_VALUES", 4 * 2**13)
    a, b = 1e3 + rng.normal(size=(2, 8, 3)).astype(np.float32)
    assert_allclose(squared_distances(a, b), cdist(a, b, "sqeuclidean"), atol=1e-4)
    assert_allclose(squared_distances(a), cdist(a, a, "sqeuclidean"), atol=1e-4)
