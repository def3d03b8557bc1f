"""Settings for a process that runs one command, which a library must not make for its caller."""

import _thread
import atexit
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import platformdirs

INTERRUPTED = 130  # as shells report that signal


@contextmanager
def starting(command: str) -> Iterator[None]:
    """Surrounds the imports, which are most of a short command's time."""

    def leave(*_: Any) -> None:  # an exception inside a compiled module's import can abort Python
        os.write(2, f"spdjax {command}: interrupted\n".encode())
        os._exit(INTERRUPTED)

    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, leave if callable(usual) else usual)
    gc.disable()  # modules live to the end, so looking for garbage among them is wasted
    try:
        yield
        _cache_programs()
        _quieten()
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)
        sys.unraisablehook = _interrupt_again
        signal.signal(signal.SIGINT, usual)


def _cache_programs() -> None:
    import jax

    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        cache = platformdirs.user_cache_path("spdjax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _quieten() -> None:
    """Leave errors to our own messages."""
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    warnings.filterwarnings("ignore", module="PIL")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _interrupt_again(dropped: Any) -> None:
    """Python drops a Ctrl-C that lands in a garbage collector's callback, and JAX has busy ones."""
    if dropped.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(dropped)
