import itertools
from collections import defaultdict

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from experiments.hashing import spheres


def test_both_measurements_equal_brute_force(rng):
    x = rng.integers(0, 256, (60, 5), np.uint8)
    packed = rng.integers(0, 32, (60, 1), np.uint8)
    groups = {code: x[packed[:, 0] == code] for code in np.unique(packed).tolist()}

    widths = [cdist(group, group).max() for group in groups.values() if len(group) > 1]
    assert len(widths) < len(groups)
    assert spheres.tightness(x, packed) == pytest.approx(np.mean(widths))

    largest = defaultdict(list)
    for a, b in itertools.combinations(groups, 2):
        largest[(a & b).bit_count()].append(cdist(groups[a], groups[b]).max())
    expected = {ones: np.mean(values) for ones, values in largest.items()}
    assert spheres.common_ones(x, packed, fewest=1) == pytest.approx(expected)


def test_the_command_writes_both_plots(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(spheres, "METHODS", {"LSH": spheres.encoders.LSH})
    monkeypatch.setattr(spheres, "LENGTHS", (8, 32))
    np.save(tmp_path / "vectors.npy", rng.normal(size=(200, 4)))
    spheres.main(["--data", str(tmp_path / "vectors.npy"), "--out", str(tmp_path)])
    assert len(list(tmp_path.glob("spheres-*.png"))) == 2
