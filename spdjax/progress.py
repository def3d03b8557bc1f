"""Progress bars, drawn on standard error."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


def track(items: Iterable[T], title: str, show: bool, total: int | None = None) -> Iterable[T]:
    """Yield `items`, under a progress bar if `show` is set."""
    if not show:
        return items
    from rich import console, markup, progress

    return progress.track(items, markup.escape(title), total, console=console.Console(stderr=True))


def spinner(title: str, show: bool) -> AbstractContextManager[Any]:
    """Show that a block of unknown length is at work, if `show` is set."""
    if not show:
        return nullcontext()
    from rich import console

    return console.Console(stderr=True).status(title)
