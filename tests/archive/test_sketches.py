import numpy as np
import pytest

from spdjax import codes, sketches
from spdjax.data.patches import Chunk
from spdjax.sketches import describing
from spdjax.sketches.hashing import sketch, unit
from spdjax.sketches.scanner import tables


def test_a_sketch_keeps_angles(rng):
    x = unit(rng.normal(size=(8, 3)) @ rng.normal(size=(3, 70_000)))
    short = unit(sketch(x, 10_240))
    np.testing.assert_allclose(short @ short.T, x @ x.T, atol=0.04)


def test_the_random_map_that_saved_archives_rely_on_never_changes():
    assert sketch(np.arange(100.0), 4).tolist() == [259, 56, 208, -83]


def test_a_moment_is_sketched_by_its_ridged_inverse(with_spectrum):
    moment = with_spectrum(np.geomspace(1, 1000, 24))
    inverse = np.linalg.inv(moment / np.trace(moment) * 24 + 6 * np.eye(24))
    expected = unit(sketch(-inverse[np.tril_indices(24, -1)], 10_240))
    np.testing.assert_allclose(describing._sketched(np.float32(moment), 6), expected, atol=1e-5)


def test_two_scenes_that_only_move_in_step_are_not_copies(rng):
    windows = np.zeros(2, describing.UNROUNDED)
    windows["look"], windows["trail"] = rng.normal(size=(2, 10_240)), rng.normal(size=(8, 384))
    windows["end"], windows["motion"], windows["frames"] = 4, 1, 8
    scores, _ = sketches.sameness(*[sketches.rounded(windows)] * 2)
    assert (scores > sketches.COPY).tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize("bits", [12, 64])
def test_an_unrounded_query_gives_one_less_the_cosine(rng, bits):
    queries, items = rng.normal(size=(2, 5, bits))
    distances = tables(queries).to(codes.from_signs(items))
    np.testing.assert_allclose(distances, 1 - unit(queries) @ unit(np.sign(items)).T, atol=1e-5)


@pytest.mark.parametrize("count", [1, 7, 8, 9, 12, 21])
def test_windows_cover_every_frame_and_overlap_by_at_least_half(count):
    chunk = Chunk(np.arange(count) / 2, np.zeros((count, 4, 2)), np.zeros((count, 2)), (2, 2))
    found = [[frame.times[0] for frame in window] for window in sketches.windows([chunk])]
    assert sorted(set().union(*found)) == chunk.times.tolist()
    assert {len(window) for window in found} == {min(count, 8)}
    assert all(0 < step <= 2 for step in np.diff([window[0] for window in found]))
