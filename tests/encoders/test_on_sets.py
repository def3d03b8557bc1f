"""Image sets, whose log-covariances have far more columns than there are rows."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import spdjax
from spdjax import data, encoders
from spdjax.encoders import sets as sets_module

KEY = jax.random.key(0)
LABELS = np.arange(32) % 4


def image_sets(rng, features):
    frames = rng.normal(size=(4, 8, features))[LABELS] + rng.normal(size=(32, 8, features)) / 4
    return data.ImageSets.from_arrays(frames, LABELS, preprocessing=data.Preprocessing(step=2))


@pytest.mark.parametrize("method", [encoders.ITQ, encoders.SDH])
def test_sets_of_400_features_go_through_a_saved_index(rng, tmp_path, method):
    sets = image_sets(rng, 400)  # a square of 80,200 columns would take 26 GB
    labels = [LABELS] if method is encoders.SDH else []
    index = spdjax.Index(encoders.OnSets.fit(method, KEY, sets, *labels))  # more bits than sets
    index.add(sets)
    index.save(tmp_path / "index")
    loaded = spdjax.load(tmp_path / "index")
    assert loaded.encoder.preprocessing == sets.preprocessing
    assert (LABELS[loaded.search(sets, 8)[1]] == LABELS[:, None]).all()


def test_batches_of_sets_match_their_log_covariances(rng, monkeypatch):
    matrices = data.covariances(image_sets(rng, 5))
    encoder = encoders.OnSets.fit(encoders.LSH, KEY, matrices, bits=12)
    expected = encoder.encoder.encode(data.log_covariances(matrices))
    monkeypatch.setattr(sets_module, "BATCH_VALUES", 16 * 15)
    np.testing.assert_array_equal(encoder.query(matrices).codes, expected)
    with pytest.raises(ValueError, match=r"4 features.*with 5 features"):
        encoder.encode(matrices[:, :4, :4])
    with pytest.raises(ValueError, match="OnSets"):
        encoder.encoder.encode(matrices)
    matrices[20] = np.nan
    with pytest.raises(ValueError, match="set 20"):
        encoder.encode(matrices)


def test_opq_rotates_wide_rows_within_their_span(rng):
    x = np.float32(rng.normal(size=(300, 12)) @ rng.normal(size=(12, 2100)))
    encoder = encoders.OPQ.fit(KEY, x, 16, rounds=3)
    rotation, packed = np.asarray(encoder.rotation), encoder.encode(x[:30])
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(64), atol=1e-4)
    decoded, queries = np.asarray(encoder.decode(packed)), rng.normal(size=(30, 2100))
    assert np.square(decoded - x[:30]).mean() < 0.1 * x.var()
    expected = cdist(queries, decoded, "sqeuclidean")
    np.testing.assert_allclose(encoder.query(queries).to(packed), expected, rtol=1e-3)


def test_still_sets_are_refused(rng):
    stills = data.ImageSets.from_arrays(rng.normal(size=(32, 1, 6)).repeat(5, 1), LABELS)
    with pytest.raises(ValueError, match="nothing to learn from these 32 sets"):
        encoders.OnSets.fit(encoders.LSH, KEY, stills)
    with pytest.raises(ValueError, match="nothing to learn from these 32 sets"):
        spdjax.baselines.CDL.fit(stills)
