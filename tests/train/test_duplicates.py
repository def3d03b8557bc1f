import numpy as np
import pytest
from numpy.testing import assert_array_equal

from spdjax.train import near_duplicates


@pytest.mark.parametrize("form", ["frames", "matrices"])
def test_near_copies_share_a_group_in_any_units(rng, form):
    sources = np.repeat(np.arange(20), np.arange(20) % 4 + 1)
    frames = rng.normal(size=(20, 30, 24))[sources] + 0.1 * rng.normal(size=(50, 30, 24))
    frames *= np.logspace(-9, 9, 24)
    sets = list(frames) if form == "frames" else frames.mT @ frames
    assert_array_equal(near_duplicates(sets, sources // 10), sources)


def test_unrelated_sets_stay_apart_however_distinct_their_classes(rng):
    labels = np.arange(60) % 3
    frames = rng.normal(size=(60, 30, 24)) * (1 + 100 * np.eye(24)[labels, None])
    assert len(np.unique(near_duplicates(list(frames + 1e3 * labels[:, None, None]), labels))) > 50


@pytest.mark.parametrize("size", [2, 3, 9, 100])
def test_a_class_never_becomes_one_group(size):
    labels = np.arange(2 * size) % 2
    groups = near_duplicates(np.eye(3) * (1 + labels[:, None, None]), labels)
    assert all(len(np.unique(groups[labels == label])) > 1 for label in (0, 1))
