import numpy as np
import pytest

from spdjax import data


@pytest.fixture(scope="session")
def sets():
    """Short sets of 12 features in three classes, each with a direction of its own."""
    rng = np.random.default_rng(0)
    labels = np.arange(32) % 3
    frames = [
        rng.normal(size=(4 + i % 2, 12)) + rng.normal(0, 6, (4 + i % 2, 1)) * np.eye(12)[4 * k + 3]
        for i, k in enumerate(labels)
    ]
    names = np.array(["cat", "dog", "owl"])[labels]
    return data.ImageSets.from_arrays(frames, names, is_train=np.arange(32) < 16)
