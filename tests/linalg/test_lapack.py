import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
import threadpoolctl

from spdjax import geometry, linalg

# XLA gets two threads, while spdjax sees eight cores. The kernels would hide LAPACK.
TWO_THREADS = {"JAX_PLATFORMS": "cpu", "NPROC": "2", "SPDJAX_KERNELS": "0"}
TWO_BRANCHES = """
import jax, numpy as np
from spdjax import linalg
linalg.lapack.CORES = 8
a = np.float32(np.random.default_rng(0).normal(size=(2, 64, 20, 40)))
gap = lambda x, y: ((linalg.logm(x @ x.mT) - jax.vmap(linalg.logm)(y @ y.mT)) ** 2).sum()
gradient = jax.jit(jax.grad(gap, (0, 1)))
print(all(np.isfinite(gradient(*a)).all() for _ in range(30)))
"""


def test_independent_decompositions_do_not_hang_on_two_threads():
    command = [sys.executable, "-c", TWO_BRANCHES]
    run = subprocess.run(command, capture_output=True, timeout=300, env=os.environ | TWO_THREADS)
    assert run.stdout.strip() == b"True", run.stderr


@pytest.mark.parametrize(
    ("cores", "variable", "one_at_a_time"),
    [(2, None, True), (8, "NPROC", True), (8, "PJRT_NPROC", True), (8, None, False)],
)
def test_few_threads_get_no_batched_lapack_call(monkeypatch, cores, variable, one_at_a_time):
    """A hang is a matter of chance, so this looks for its cause in the program."""
    monkeypatch.setattr(linalg.lapack, "CORES", cores)
    for name in ("NPROC", "PJRT_NPROC"):
        monkeypatch.setenv(name, "2" if name == variable else "")

    def loss(x):
        return geometry.distance(x, jax.vmap(linalg.expm)(x)).sum()

    jax.clear_caches()  # an earlier trace has made its choice already
    with linalg.portable():
        traced = jax.jit(jax.grad(loss)).trace(np.ones((11, 3, 3), np.float32))
        program = traced.lower(lowering_platforms=("cpu",)).as_text()
    jax.clear_caches()
    operands = re.findall(r"custom_call @lapack_.* : \(tensor<(\w+)>", program)
    assert set(operands) == {"3x3xf32" if one_at_a_time else "11x3x3xf32"}


def test_overlapping_limits_restore_the_threads():
    first, second = linalg.lapack.single_threaded(), linalg.lapack.single_threaded()
    with linalg.lapack.single_threaded():  # loads BLAS
        pass
    before = threadpoolctl.threadpool_info()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert 1 in [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    second.__exit__(None, None, None)
    assert threadpoolctl.threadpool_info() == before
