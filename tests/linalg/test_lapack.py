import subprocess
import sys

import threadpoolctl

from spdjax import linalg

TWO_BRANCHES = """
import os
os.environ["JAX_PLATFORMS"] = "cpu"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import jax, numpy as np
from spdjax import linalg
a = np.float32(np.random.default_rng(0).normal(size=(2, 64, 20, 40)))
gap = lambda x, y: ((linalg.logm(x @ x.mT) - jax.vmap(linalg.logm)(y @ y.mT)) ** 2).sum()
gradient = jax.jit(jax.grad(gap, (0, 1)))
print(all(np.isfinite(gradient(*a)).all() for _ in range(30)))
"""


def test_independent_decompositions_do_not_hang_on_two_cores():
    run = subprocess.run([sys.executable, "-c", TWO_BRANCHES], capture_output=True, timeout=300)
    assert run.stdout.strip() == b"True", run.stderr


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
