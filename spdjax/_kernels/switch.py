"""When the kernels are used, what happens if they fail, and their cache on disk."""

import os
import threading
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax

T = TypeVar("T")

_portable = jax.make_user_context(False)
_failed = threading.Lock()  # the first failure takes it, and keeps it


def usable() -> bool:
    """Whether to try the kernels: `SPDJAX_KERNELS` is not 0, and none of them has failed."""
    return os.environ.get("SPDJAX_KERNELS") != "0" and not _failed.locked()


def portable() -> Any:
    """A block in which JAX traces only its own operations, as `jax.export` for a CPU requires."""
    return _portable(True)


def available() -> bool:
    """Whether to trace the kernels. Beside an accelerator they are not worth their loading time."""
    return usable() and not _portable.value and jax.default_backend() == "cpu"


def attempt(compiled: Callable[[], T], plain: Callable[[], T]) -> T:
    """`compiled()` if the kernels work, or else `plain()`, which gives the same result.

    `compiled` should import Numba itself, since that can fail too. The first failure gives a
    warning, and turns the kernels off for the rest of the process.
    """
    if not usable():
        return plain()
    try:
        return compiled()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
    result = plain()  # if this fails as well, the fault lies with the input, not with the kernel
    if _failed.acquire(blocking=False):
        warnings.warn(
            f"spdjax's Numba kernels failed ({cause}), so slower code with the same results takes "
            "over. Set SPDJAX_KERNELS=0 to skip the attempt.",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


def cached(compiler: Callable[..., Any], function: Any, *variant: object) -> Any:
    """`compiler(cache=True)(function)`, for a function that may call others in its folder.

    Numba names its cache files after the function, and watches only that function's source file.
    So each `variant`, and each version of the folder, gets a name of its own.
    """
    sources = sorted(Path(function.__code__.co_filename).parent.glob("*.py"))
    version = zlib.crc32(b"".join(path.read_bytes() for path in sources))
    function.__qualname__ = "_".join(map(str, [function.__name__, *variant, version]))
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # no folder is writable
        return compiler(cache=False)(function)
