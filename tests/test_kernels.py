"""Whatever goes wrong with the kernels, the results stay right, and there is one warning."""

import os
import subprocess
import sys
import threading

import pytest

from spdjax._kernels import switch

JOB = """
import sys, warnings
import numpy as np, scipy.linalg
from spdjax import Index, geometry, linalg
from spdjax.encoders import kmeans
warnings.simplefilter("always", RuntimeWarning)
frames = np.random.default_rng(0).normal(size=(16, 9, 3))
x = frames.mT @ frames
assert np.allclose(geometry.pairwise(x, x + 1, "stein").diagonal(),
                   geometry.distance(x, x + 1, "stein"), atol=1e-4)
assert np.allclose(linalg.logm(x), [scipy.linalg.logm(a) for a in x], atol=1e-4)

rows = np.float32(np.random.default_rng(0).normal(size=(64, 1, 3)))
assert (kmeans.assign(rows, rows[:, 0][None])[:, 0] == np.arange(64)).all()
codes = np.random.default_rng(0).integers(0, 256, (100_000, 8), np.uint8)
assert (Index.from_codes(codes).search(codes[:3], 1)[1][:, 0] == np.arange(3)).all()
"""
FULL_DISK = """
import errno, numba.core.caching
def save(*_): raise OSError(errno.ENOSPC, "No space left on device")
numba.core.caching.IndexDataCacheFile.save = save
"""
BRIDGE = "from spdjax._kernels.lanes import bridge; bridge."
FAULTS = {
    "no numba": ("import sys; sys.modules['numba'] = None", {}),
    "no jit": ("", {"NUMBA_DISABLE_JIT": "1"}),
    "full disk": (FULL_DISK, {}),
    "old version": (BRIDGE + "_VERSION = 0, 0", {}),
    "other layout": (BRIDGE + "_LIST_BYTES = 48", {}),
}


def run(script, **variables):
    env = os.environ | {"JAX_PLATFORMS": "cpu", "SPDJAX_KERNELS": "1"} | variables
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr.count("Numba kernels failed")


@pytest.mark.parametrize(
    "fault",
    [
        name if name in ("no jit", "other layout") else pytest.param(name, marks=pytest.mark.slow)
        for name in FAULTS
    ],
)
def test_plain_code_takes_over_with_one_warning(fault, tmp_path):
    setup, variables = FAULTS[fault]
    assert run(setup + JOB, NUMBA_CACHE_DIR=str(tmp_path), **variables) == 1


def test_the_variable_turns_the_kernels_off_in_silence():
    assert run(JOB + "assert 'numba' not in sys.modules", SPDJAX_KERNELS="0") == 0


def test_a_bad_input_is_not_blamed_on_the_kernels(monkeypatch):
    monkeypatch.setenv("SPDJAX_KERNELS", "1")
    monkeypatch.setattr(switch, "_failed", threading.Lock())
    with pytest.raises(ZeroDivisionError):
        switch.attempt(lambda: 1 / 0, lambda: 1 / 0)
    assert switch.usable()
