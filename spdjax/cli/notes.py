"""What a command tells the person at the terminal, apart from its result."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from spdjax.report.text import printable

_printed: set[str] = set()
_lock = threading.Lock()


def note(message: str) -> None:
    """Print one line on standard error, unless this command has printed it already."""
    with _lock:
        if message not in _printed:
            _printed.add(message)
            print(printable(message), file=sys.stderr)


@contextmanager
def one_command() -> Iterator[None]:
    """Surround a command, so that Python's warnings are printed as notes too."""
    _printed.clear()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: note(" ".join(str(message).split()))
        yield
