import numpy as np
import pytest

from spdjax import data


@pytest.fixture(scope="session")
def problem():
    """Training and test sets of 5 to 8 synthetic frames, whose class decides the variances."""
    rng = np.random.default_rng(0)
    scales = np.exp(np.eye(3).repeat(3, 1) * 1.5 - 1)
    arrays = [np.float32(rng.normal(size=(5 + i % 4, 9)) * scales[i % 3]) for i in range(64)]
    labels = np.array(["cat", "dog", "émeu"])[np.arange(64) % 3]
    return data.ImageSets.from_arrays(arrays, labels, is_train=np.arange(64) < 32).split()


@pytest.fixture(params=["kernel", "paper"])
def settings(request):
    return {"recipe": request.param, "epochs": 20, "batch_size": 10, "learning_rate": 0.05}
