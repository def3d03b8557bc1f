import pickle

import jax
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann import classification, tangentspace, transfer
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline

from spdjax.estimators import MDM, Recenter, TangentSpace

LABELS = np.array(["left", "right"] * 15)
SESSIONS = np.repeat(["a", "b"], 15)
WEIGHTS = np.random.default_rng(1).uniform(0.2, 2, 30)


@pytest.fixture
def x(rng):
    """The class decides which channel is loud, and the session mixes the channels."""
    signals = rng.normal(size=(30, 4, 60))
    signals[LABELS == "left", 0] *= 2
    signals[SESSIONS == "b"] = np.diag([5, 1, 0.5, 1]) @ signals[SESSIONS == "b"]
    return signals @ signals.mT / 60


def tolerance(metric):
    """pyRiemann stops early on its way to these two means."""
    return 5e-3 if metric in ("logdet", "wasserstein") else 1e-6


@pytest.mark.parametrize(
    "metric",
    [
        *["riemann", "logeuclid", "logchol", "logdet", "wasserstein", "euclid"],
        {"mean": "logeuclid", "distance": "riemann"},
    ],
    ids=str,
)
def test_mdm_is_pyriemanns(metric, x):
    ours, theirs = (cls(metric).fit(x, LABELS, WEIGHTS) for cls in (MDM, classification.MDM))
    assert_allclose(ours.covmeans_, theirs.covmeans_, atol=tolerance(metric))
    assert_allclose(ours.transform(x), theirs.transform(x), atol=tolerance(metric))
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=tolerance(metric))
    assert_array_equal(ours.predict(x), theirs.predict(x), strict=True)


@pytest.mark.parametrize(
    "metric",
    [
        "riemann",
        "logeuclid",
        "logchol",
        "wasserstein",
        "euclid",
        {"mean": "euclid", "map": "riemann"},
    ],
    ids=str,
)
def test_tangent_space_is_pyriemanns(metric, x):
    ours, theirs = TangentSpace(metric), tangentspace.TangentSpace(metric)
    vectors = ours.fit_transform(x[:15], None, WEIGHTS[:15])
    assert_allclose(
        vectors, theirs.fit_transform(x[:15], None, WEIGHTS[:15]), atol=tolerance(metric)
    )
    assert_allclose(ours.inverse_transform(vectors), x[:15], atol=1e-9)
    for update in (False, True):
        a, b = (e.set_params(tsupdate=update).transform(x[15:]) for e in (ours, theirs))
        assert_allclose(a, b, atol=tolerance(metric))


@pytest.mark.parametrize("metric", ["riemann", "logeuclid", "euclid"])
def test_recenter_is_pyriemanns(metric, x):
    ours, theirs = Recenter(metric, target_domain="b"), transfer.TLCenter("b", metric)
    expected = theirs.fit_transform(*transfer.encode_domains(x, LABELS, SESSIONS), WEIGHTS)
    assert_allclose(ours.fit_transform(x, None, WEIGHTS, SESSIONS), expected, atol=1e-6)
    assert_allclose(ours.transform(x[:1]), theirs.transform(x[:1]), atol=1e-6)
    assert_allclose(ours.transform(x[::-1], SESSIONS[::-1]), expected[::-1], atol=1e-6)


def test_a_new_domain_is_centred_on_its_own_mean(x):
    fitted = Recenter().fit(x[:15], domains=SESSIONS[:15])
    assert_allclose(fitted.transform(x, SESSIONS), Recenter().fit_transform(x, domains=SESSIONS))
    with pytest.raises(ValueError, match="'b' has only one"):
        fitted.transform(x[:16], SESSIONS[:16])
    with pytest.raises(ValueError, match="pass domains"):
        fitted.transform(x)


def test_a_pipeline_routes_the_domains(x):
    options = {"cv": LeaveOneGroupOut(), "error_score": "raise"}
    assert cross_val_score(MDM(), x, LABELS, groups=SESSIONS, **options).max() < 0.7
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Recenter(), MDM())
        params = {"domains": SESSIONS, "groups": SESSIONS}
        assert cross_val_score(pipeline, x, LABELS, params=params, **options).min() > 0.9


def test_a_class_of_weight_zero_is_left_out(x):
    labels = np.where(SESSIONS == "a", LABELS, "other")
    fitted = MDM().fit(x, labels, SESSIONS == "a")
    assert_array_equal(fitted.classes_, ["left", "right"])
    assert_allclose(fitted.covmeans_, MDM().fit(x[:15], labels[:15]).covmeans_)


@pytest.mark.parametrize("cls", [MDM, Recenter, TangentSpace])
def test_precision_follows_the_input_and_units_do_not_matter(cls, x):
    fitted = pickle.loads(pickle.dumps(cls("airm").fit(x, LABELS)))
    double, single = fitted.transform(x), fitted.transform(np.float32(x))
    assert (double.dtype, single.dtype, fitted.n_features_in_) == (np.float64, np.float32, 4)
    assert_allclose(single, double, atol=1e-4)
    assert_allclose(cls().fit_transform(x * 1e-26, LABELS), double, atol=1e-7)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("cls", [MDM, Recenter, TangentSpace])
def test_bad_input_is_named(cls, x):
    reference = np.eye(4) - 1 / 4
    faults = {
        "NaN": np.full((4, 4), np.nan),
        "singular": reference @ x[0] @ reference,
        "symmetric": np.triu(x[0]),
        "definite": -x[0],
    }
    for message, matrix in faults.items():
        with pytest.raises(ValueError, match=f"matrix 29 .*{message}"):
            cls().fit(np.concatenate([x[1:], [matrix]]), LABELS)
    with pytest.raises(ValueError, match="square"):
        cls().fit(x[:, :3], LABELS)
    with pytest.raises(ValueError, match="riemann"):
        cls("rieman").fit(x, LABELS)
    with pytest.raises(ValueError, match="at least 0"):
        cls().fit(x, LABELS, sample_weight=-WEIGHTS)
    with pytest.raises(ValueError, match="3 features"):
        cls().fit(x, LABELS).transform(x[:, :3, :3])
