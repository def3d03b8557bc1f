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

INTERRUPTED = 130  # the status that shells give for SIGINT

_interrupted = threading.Event()


@contextmanager
def starting(command: str) -> Iterator[None]:
    """Surround the imports, which take most of a short command's time.

    Modules live until the process ends, so the garbage collector is kept away from them. That
    saves a quarter of the time that it takes to classify one clip.
    """
    heeded = callable(signal.getsignal(signal.SIGINT))  # a shell's background job ignores it
    if heeded:
        signal.signal(signal.SIGINT, lambda *_: leave(f"spdjax {command}: interrupted"))
    gc.disable()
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
    """Silence warnings that users cannot act on, and let any name be printed."""
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    warnings.filterwarnings("ignore", module="PIL")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _interrupt_again(dropped: Any) -> None:
    """Repeat a Ctrl-C that Python dropped because it came during a garbage collector's callback."""
    if dropped.exc_type is KeyboardInterrupt:
        _interrupt_soon()
    else:
        sys.__unraisablehook__(dropped)
