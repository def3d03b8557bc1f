import numpy as np
import pytest
from numpy.testing import assert_array_equal

from spdjax import data


def test_taking_and_splitting_keep_each_set_with_its_label(rng):
    arrays = [rng.normal(size=(n, 2)) for n in (3, 1, 4)]
    sets = data.ImageSets.from_arrays(arrays, ["a", "b", "c"], is_train=[1, 0, 1])
    train, test = sets.split()
    assert list(train.labels) == ["a", "c"]
    assert_array_equal(train[-1], arrays[2])
    assert_array_equal(test[0], arrays[1])
    assert len(sets.take(slice(0))) == 0


def test_square_arrays_are_matrices_and_other_lists_are_frames():
    assert isinstance(data.as_sets(np.ones((2, 3, 3))), data.Matrices)
    assert isinstance(data.as_sets([np.eye(3), np.eye(3)]), data.Matrices)
    assert isinstance(data.as_sets([np.tri(3), np.tri(3)]), data.ImageSets)
    assert isinstance(data.as_sets([np.eye(3), np.ones((5, 3))]), data.ImageSets)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (np.ones((2, 3, 4)), r"\(2, 3, 4\).*from_arrays"),
        ([np.ones((2, 3)), np.ones((2, 4))], r"set 1 has frames of shape \(4,\)"),
        ([np.ones((2, 3)), np.ones((0, 3))], "set 1 has no frames"),
        ([np.ones((2, 3)), np.ones((2, 3), np.uint8)], "set 1 is uint8"),
        ([], "no sets"),
    ],
)
def test_wrong_shapes_are_named(sets, message):
    with pytest.raises(ValueError, match=message):
        data.as_sets(sets)


def test_labels_must_match_the_sets():
    with pytest.raises(ValueError, match=r"2 sets.*labels.*\(3,\)"):
        data.Matrices(np.ones((2, 3, 3)), labels=[0, 1, 2])
