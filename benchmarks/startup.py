"""Whole processes with no compilation cache, beside the same job in spd_learn."""

import compileall
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial

import spdjax
from benchmarks.timing import Options, Row, compare, measure

_PEAK = "; import re; print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
_JOBS = {
    "Import of every part": ("from spdjax import *", "import spd_learn"),
    "Import, and the gradient of one LogEig of 30 × 50×50 identities": (
        "import jax, numpy, spdjax; x = numpy.tile(numpy.eye(50), (30, 1, 1)); "
        "jax.jit(jax.grad(lambda x: spdjax.linalg.logm(x).sum()))(x).block_until_ready()",
        "import torch, spd_learn.modules; x = torch.eye(50).repeat(30, 1, 1).requires_grad_(); "
        "spd_learn.modules.LogEig()(x).sum().backward()",
    ),
}


def rows(options: Options) -> Iterator[Row]:
    compile_sources()
    for work, (ours, theirs) in list(_JOBS.items())[options.quick :]:
        yield compare(work, partial(_peak, ours), {"spd_learn": partial(_peak, theirs)}, _note)


def compile_sources() -> None:
    """Write the package's bytecode, as pip does when it installs it."""
    compileall.compile_dir(spdjax.__path__[0], quiet=1)


def python(*arguments: object, **environment: str) -> bytes:
    """What a new Python prints."""
    line = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(line, env=os.environ | environment)


@cache
def floor() -> str:
    """A note on the time that no program which uses JAX can avoid."""
    seconds = measure(partial(python, "-c", "import os, jax; os._exit(0)"))[0]
    return f"importing JAX alone takes {seconds:.2f} s"


def _peak(program: str) -> int:
    """The peak memory of a new Python on Linux that runs `program`, in MB."""
    return int(python("-c", program + _PEAK)) * 1024 // 10**6


def _note(ours: int, theirs: int) -> str:
    return f"peak memory {ours} MB against {theirs} MB; {floor()}"
