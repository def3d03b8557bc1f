"""Choices and checks of plain arguments, without JAX."""

import os
from numbers import Integral

ACCELERATORS = ("auto", "cpu", "gpu", "tpu")


def require_positive(**counts: int) -> None:
    """Refuse options that are not whole numbers from 1 up."""
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")


def are_paths(given: object) -> bool:
    """Whether a caller gave one path or a list of them, and not sets or arrays."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    return isinstance(first, str | os.PathLike)
