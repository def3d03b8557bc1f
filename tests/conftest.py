import os
from pathlib import Path

import jax
import numpy as np
import pytest

jax.config.update("jax_num_cpu_devices", 4)  # for the tests of meshes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which the project does not ship."""
    folder = Path(os.environ.get("SPDJAX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real data sets: set SPDJAX_DATA to their folder")
    return folder


@pytest.fixture
def with_spectrum(rng):
    """Make symmetric float64 matrices with given eigenvalues (..., d) and random eigenvectors."""

    def make(values):
        values = np.asarray(values, float)
        q, _ = np.linalg.qr(rng.normal(size=(*values.shape, values.shape[-1])))
        return (q * values[..., None, :]) @ q.mT

    return make
