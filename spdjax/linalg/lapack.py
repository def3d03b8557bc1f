"""Ways round two traps in the way jaxlib calls LAPACK on a CPU.

A batched call blocks one of XLA's threads until the others have done its work, so as many
independent calls as there are threads wait for ever. And each call starts OpenBLAS's own threads,
which fight XLA's.
"""

import functools
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax import lax
from jaxtyping import Array

from spdjax._kernels import on_cpu
from spdjax._rules import Function
from spdjax.threads import CORES

_CONCURRENT_CALLS = 4  # XLA starts at most this many calls of one program at once.


def guarded(fn: Function) -> Function:
    """`fn` of equally batched matrices, made safe from hanging on a CPU."""
    return on_cpu(fn, one_at_a_time(fn), one_at_a_time(fn))


def one_at_a_time(fn: Function) -> Function:
    """`fn` as a loop over the matrices, if XLA has so few threads that a batch could hang."""

    def loop(*xs: Array) -> Any:
        if _threads() > _CONCURRENT_CALLS:
            return fn(*xs)
        batch, count = xs[0].shape[:-2], math.prod(xs[0].shape[:-2])
        results = lax.map(lambda one: fn(*one), [x.reshape(count, *x.shape[-2:]) for x in xs])
        return jax.tree.map(lambda y: y.reshape(batch + y.shape[1:]), results)

    return loop


def _threads() -> int:
    """The fewest threads that XLA may have, since two variables override its count of cores."""
    settings = (os.environ.get(name, "").strip() for name in ("PJRT_NPROC", "NPROC"))
    return min([CORES, *(int(count) for count in settings if count.lstrip("+-").isdecimal())])


class _Limit:
    """The limit on threads is the whole process's, so overlapping blocks use the same one."""

    lock = threading.Lock()
    users = 0
    limiter: Any = None


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS to one thread, and leave the cores to XLA. Wait for results inside the block."""
    with _Limit.lock:
        if not _Limit.users:
            _Limit.limiter = _thread_pools().limit(limits=1, user_api="blas")
        _Limit.users += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.users -= 1
            if not _Limit.users:
                _Limit.limiter.restore_original_limits()


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads the LAPACK that JAX calls)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
