"""Whole processes with no compilation cache, beside the same job in spd_learn."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Options, Row, compare

_PEAK = "; import re; print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
_JOBS = {
    "Import": ("import spdjax", "import spd_learn"),
    "Import, and the gradient of one LogEig of 30 × 50×50 identities": (
        "import jax, numpy, spdjax; x = numpy.tile(numpy.eye(50), (30, 1, 1)); "
        "jax.jit(jax.grad(lambda x: spdjax.linalg.logm(x).sum()))(x).block_until_ready()",
        "import torch, spd_learn.modules; x = torch.eye(50).repeat(30, 1, 1).requires_grad_(); "
        "spd_learn.modules.LogEig()(x).sum().backward()",
    ),
}


def rows(options: Options) -> Iterator[Row]:
    for work, (ours, theirs) in _JOBS.items():
        yield compare(work, partial(_run, ours), {"spd_learn": partial(_run, theirs)}, _memory)


def _run(program: str) -> int:
    """The peak memory of a new Python on Linux that runs `program`, in MB."""
    return int(subprocess.check_output([sys.executable, "-c", program + _PEAK])) * 1024 // 10**6


def _memory(ours: int, theirs: int) -> str:
    return f"peak memory {ours} MB against {theirs} MB"
