import numpy as np
import pytest

from spdjax.data.groups import held_out, named_groups


@pytest.mark.parametrize("seed", range(20))
def test_a_holdout_takes_whole_groups_and_leaves_every_class(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=200)
    groups = rng.integers(15, size=200) + 15 * labels * (seed % 2)  # within classes, or across
    held = held_out(labels, groups, 0.3)
    assert not set(groups[held]) & set(groups[~held])
    fractions = np.bincount(labels, held) / np.bincount(labels)
    assert (np.abs(fractions - 0.3) < 0.2).all()


def test_a_class_of_one_group_stays_and_one_of_large_groups_gives_one():
    labels, groups = np.repeat([0, 1, 1], [5, 6, 5]), np.repeat([0, 1, 2], [5, 6, 5])
    np.testing.assert_array_equal(held_out(labels, groups, 0.1), groups == 2)


def test_a_pattern_sees_only_the_names_below_the_data(tmp_path):
    (root := tmp_path / "g99").mkdir()
    names = [f"{root}/cat/v_g01_c2.mp4", f"{root}/dog/v_g02_c1.mp4"]
    assert named_groups(names, r"g\d+", root).tolist() == ["g01", "g02"]
    assert named_groups(names, r"(\w+)/v_g(\d+)", root).tolist() == ["cat/01", "dog/02"]
    with pytest.raises(ValueError, match="not valid"):
        named_groups(names, "(", root)
