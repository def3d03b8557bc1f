"""Raise a clear error in a process that was forked after JAX had started.

JAX computes on threads, and a fork copies none of them, so the child would wait for ever.
"""

import os
import sys

_started_in: int | None = None  # the process in which JAX was found running at a fork


def require_jax() -> None:
    """Raise a RuntimeError if JAX cannot compute in this process."""
    if _started_in not in (None, os.getpid()):
        raise RuntimeError(
            "this process was forked after its parent had used JAX, which cannot run in such a "
            "process: start workers with multiprocessing.get_context('spawn'), or use threads"
        )


def _before_fork() -> None:
    global _started_in
    if _started_in is None and _jax_has_started():
        _started_in = os.getpid()


def _jax_has_started() -> bool:
    """JAX has no public call for this, but it refuses to change its device count once started."""
    config = getattr(sys.modules.get("jax"), "config", None)
    if (count := getattr(config, "jax_num_cpu_devices", None)) is None or config is None:
        return False
    try:
        config.update("jax_num_cpu_devices", -2)  # any negative count means the default
    except RuntimeError:
        return True
    config.update("jax_num_cpu_devices", count)
    return False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
