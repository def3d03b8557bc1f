"""What every encoder promises, as one table."""

import functools
import inspect
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import spdjax
from spdjax import codes, encoders, metrics

KEY = jax.random.key(0)
ROWS, COLUMNS, BITS = 320, 19, 16  # the two blocks do not divide the columns
LABELS = np.arange(ROWS) % 8

FITS = {
    "LSH": (encoders.LSH, {}),
    "SKLSH": (encoders.SKLSH, {}),
    "Spectral": (encoders.SpectralHashing, {}),
    "ITQ": (encoders.ITQ, {}),
    "ICA": (encoders.ICAHashing, {}),
    "RMMH": (encoders.RMMH, {}),
    "Spherical": (encoders.SphericalHashing, {}),
    "SDH": (encoders.SDH, {"labels": LABELS}),
    "PQ": (encoders.PQ, {}),
    "DPQ": (encoders.DPQ, {"symmetric": True}),
    "OPQ": (encoders.OPQ, {"width": 6, "rounds": 3}),
}
every_method = pytest.mark.parametrize("name", FITS)


def clusters():
    """Whole numbers from 0 to 255 in eight clusters, with a constant column and repeated rows."""
    rng = np.random.default_rng(0)
    x = rng.integers(20, 236, (8, COLUMNS))[LABELS] + rng.integers(-20, 20, (ROWS, COLUMNS))
    x[:, 3] = 7
    x[-40:] = x[:40]
    return x.astype(np.float32)


X = clusters()


def fit(name, x, key=KEY, bits=BITS):
    method, options = FITS[name]
    return method.fit(key, x, bits=bits, **options)


@functools.cache
def fitted(name):
    return fit(name, X)


def cluster_map(encoder, x):
    distances = encoder.query(x).to(encoder.encode(x))
    return metrics.mean_average_precision(distances, LABELS, LABELS, leave_one_out=True)


@every_method
def test_codes_keep_clusters_together(name):
    """Chance is 0.13. Three methods spend bits inside the clusters by design."""
    packed = fitted(name).encode(X)
    assert (packed.dtype, packed.shape, fitted(name).bits) == (np.uint8, (ROWS, 2), BITS)
    assert cluster_map(fitted(name), X) > (0.3 if name in ("SKLSH", "ICA", "RMMH") else 0.6)


@every_method
@pytest.mark.parametrize(
    "change",
    [lambda x: x + 1e6, lambda x: np.float64(x) + 1e12, lambda x: x * 1e-9, lambda x: x * 1e9],
)
def test_position_and_scale_do_not_matter(name, change):
    moved = change(X)
    assert cluster_map(fit(name, moved), moved) == pytest.approx(
        cluster_map(fitted(name), X), abs=0.1
    )


@every_method
@pytest.mark.parametrize("dtype", [np.uint8, np.float64, ">i4"])
def test_every_dtype_gives_the_same_codes(name, dtype):
    x = np.asfortranarray(X.astype(dtype))
    np.testing.assert_array_equal(fit(name, x).encode(x), fitted(name).encode(X))


@every_method
def test_jit_gives_the_same_codes_and_distances(name):
    encoder = fitted(name)
    with jax.numpy_dtype_promotion("strict"):
        packed, query = jax.jit(lambda e, x: (e.encode(x), e.query(x)))(encoder, X.astype(np.uint8))
    np.testing.assert_array_equal(packed, encoder.encode(X))
    np.testing.assert_allclose(query.to(packed), encoder.query(X).to(packed), rtol=1e-4, atol=0.1)


@every_method
def test_a_saved_index_finds_the_nearest_codes(name, tmp_path):
    index = spdjax.Index(fitted(name))
    index.add(X)
    index.save(tmp_path / "index")
    loaded = spdjax.load(tmp_path / "index")
    assert type(loaded.encoder) is FITS[name][0]
    expected = np.sort(fitted(name).query(X).to(index.codes))[:, :5]
    np.testing.assert_allclose(loaded.search(X, 5)[0], expected, rtol=1e-5)


@every_method
def test_diagnostics_come_with_the_same_encoder(name):
    method, options = FITS[name]
    encoder, report = method.fit.with_diagnostics(KEY, X, bits=BITS, **options)
    jax.tree.map(np.testing.assert_array_equal, encoder, fitted(name))
    np.testing.assert_allclose(report.balance, codes.unpack(encoder.encode(X)).mean(0))
    assert (len(report.loss) > 0) == ("rounds" in inspect.signature(method.fit).parameters)
    assert np.isfinite(report.loss).all()
    assert isinstance(report.converged, bool)


@every_method
def test_two_distinct_rows_are_told_apart(name):
    x = X[LABELS % 2]
    encoder = fit(name, x)
    distances = np.asarray(encoder.query(x).to(encoder.encode(x)))
    assert distances[0, 1] > 100 * distances[0, 0] >= 0


@every_method
def test_rows_that_differ_by_no_more_than_rounding_are_refused(name):
    same = X[0 * LABELS]
    for x in (same, same.astype(np.uint8), np.where(X > 99, np.nextafter(same, 999), same)):
        with pytest.raises(ValueError, match="nothing to learn from 320 training items"):
            fit(name, x)


@every_method
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_bad_row_is_named(name, value):
    x = X.astype(np.float64)
    x[211, 5] = value
    for call in (functools.partial(fit, name), fitted(name).encode, fitted(name).query):
        with pytest.raises(ValueError, match="row 211 "):
            call(x)


@every_method
def test_wrong_requests_name_the_numbers(name):
    with pytest.raises(ValueError, match=r"18 columns.*fitted on 19"):
        fitted(name).encode(X[:, 1:])
    with pytest.raises(ValueError, match=r"not \(19,\)"):
        fitted(name).encode(X[0])
    with pytest.raises(TypeError, match="complex64"):
        fit(name, X * 1j)
    for bits in (0, 16.0):
        with pytest.raises(ValueError, match=f"bits must .* not {bits}"):
            fit(name, X, bits=bits)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: encoders.ITQ.fit(KEY, X, 20), "20 bits need at least 20 columns.* 19"),
        (lambda: encoders.ICAHashing.fit(KEY, X, 20), "20 bits need at least 20 columns.* 19"),
        (lambda: encoders.PQ.fit(KEY, X, 160), "160 bits need at least 20 columns.* 19"),
        (lambda: encoders.PQ.fit(KEY, X[:111]), "256 training rows, but has 111"),
        (lambda: encoders.DPQ.fit(KEY, X[:111]), "128 training rows, but has 111"),
        (lambda: encoders.OPQ.fit(KEY, X, 12), "multiple of 8.* not 12"),
        (lambda: encoders.PQ.fit(KEY, X, rounds=0), "rounds must"),
        (lambda: encoders.RMMH.fit(KEY, X[:31]), "32 training rows, but has 31"),
        (lambda: encoders.RMMH.fit(KEY, X, points=5), "even.* not 5"),
        (lambda: encoders.SKLSH.fit(KEY, X, gamma=0), "gamma must"),
        (lambda: encoders.ITQ.fit(KEY, np.full((9, 4), 0.1), 2), "differ by up to 0,"),
        (lambda: encoders.ITQ.fit(KEY, X * 1e20, 2), "rescale"),
        (lambda: encoders.SDH.fit(KEY, X, LABELS[1:]), r"320 labels.*\(319,\)"),
        (lambda: encoders.SDH.fit(KEY, X, 0 * LABELS), "at least 2 classes"),
        (lambda: encoders.SDH.fit(KEY, X, LABELS[:, None]), "row 2 has the label"),
        (lambda: encoders.SDH.fit(KEY, X, np.where(LABELS == 5, np.nan, 1)), "row 5 has the label"),
        (lambda: fitted("PQ").decode(np.zeros((4, 3), np.uint8)), r"\(rows, 2\), not \(4, 3\)"),
        (lambda: fitted("ITQ").encode([X[0], X[0, 1:]]), "one length"),
        (lambda: fitted("ITQ").encode(jnp.asarray(X).at[9].set(jnp.nan)), "row 9 "),
    ],
)
def test_impossible_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_fitting_under_jit_is_refused():
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda x: encoders.LSH.fit(KEY, x))(X)


@pytest.mark.parametrize("name", ["ITQ", "PQ"])
@pytest.mark.parametrize("rows", [0, 1, 9001])
def test_batches_do_not_change_codes(name, rows):
    picks = np.arange(rows) % ROWS
    encoder, x = fitted(name), X[picks]
    for packed in (
        encoder.encode(x),
        encoder.encode(jnp.asarray(x)),
        jax.jit(lambda: encoder.encode(x))(),
    ):
        np.testing.assert_array_equal(packed, encoder.encode(X)[picks])


@pytest.mark.parametrize("name", ["ITQ", "PQ"])
def test_the_first_bad_row_of_many_batches_is_named(name):
    x = np.resize(X, (9001, COLUMNS))
    x[[4200, 9000]] = np.nan
    with pytest.raises(ValueError, match="row 4200 "):
        fitted(name).encode(x)


def test_encoders_work_under_vmap():
    expected = fitted("PQ").encode(X).reshape(4, -1, 2)
    np.testing.assert_array_equal(
        jax.vmap(fitted("PQ").encode)(X.reshape(4, -1, COLUMNS)), expected
    )


def test_large_inputs_are_sampled_and_streamed():
    x = np.lib.stride_tricks.sliding_window_view(np.resize(np.uint8(X), 600_018), COLUMNS)
    tracemalloc.start()
    encoders.SKLSH.fit(KEY, x, BITS).encode(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size * 4 / 3  # a third of one float32 copy
    x = x.astype(np.float32)
    x[-1, 0] = np.nan
    with pytest.raises(ValueError, match="row 599999 "):
        encoders.SKLSH.fit(KEY, x, BITS)
