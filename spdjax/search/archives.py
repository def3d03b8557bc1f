"""How an `Index` opens the file of a `spdjax.Archive`, whose package is built on this one."""

import importlib
from pathlib import Path
from typing import Any

from spdjax.storage import PathLike

_SIGNATURE = b"SQLite format 3\0"


def is_archive(path: PathLike) -> bool:
    """Whether a file is an SQLite database, as an archive is."""
    with Path(path).open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def opened(path: PathLike) -> Any:
    return importlib.import_module("spdjax.archive").Archive(path)
