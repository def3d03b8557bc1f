"""Settings for a process that runs one command, which a library must not make for its caller."""

import _thread
import atexit
import gc
import io
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import platformdirs

INTERRUPTED = 130  # as shells report that signal

_interrupted = threading.Event()


@contextmanager
def starting(command: str) -> Iterator[None]:
    """Surrounds the imports, which are most of a short command's time."""
    heeded = callable(signal.getsignal(signal.SIGINT))  # a shell's background job ignores it
    if heeded:
        signal.signal(signal.SIGINT, lambda *_: leave(f"spdjax {command}: interrupted"))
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
        if heeded:
            signal.signal(signal.SIGINT, _interrupt)


def was_interrupted() -> bool:
    """Whether Ctrl-C was pressed. Compilers turn its exception into errors of their own."""
    return _interrupted.is_set()


def leave(message: str) -> NoReturn:
    """End the process at once after Ctrl-C.

    XLA goes on compiling in its own thread, and would crash in an interpreter that is shutting
    down. The command's `finally` blocks have already run.
    """
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print(message, file=sys.stderr, flush=True)
    finally:
        os._exit(INTERRUPTED)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, but not in an import, where a compiled module could abort Python."""
    _interrupted.set()
    files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    if "<frozen importlib._bootstrap>" not in files:
        raise KeyboardInterrupt
    _interrupt_soon()


def _interrupt_soon() -> None:
    threading.Timer(0.01, _thread.interrupt_main).start()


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
        _interrupt_soon()
    else:
        sys.__unraisablehook__(dropped)
