"""Numba compilation that later processes reuse."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any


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
