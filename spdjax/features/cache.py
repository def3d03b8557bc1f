"""Tokens on disk, so that no file goes through the network twice, even after a kill.

The cache is only a short cut. An entry that is damaged or cannot be written is computed again.
"""

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from spdjax import storage

_DEFAULT_GIGABYTES = 4.0
_SLACK = 0.05  # the fraction of the bound that is written between two sweeps
_room: dict[Path, float] = {}  # the bytes that may be written to a folder before its next sweep
_sweeping = threading.Lock()


def folder() -> Path:
    return Path(os.environ.get("SPDJAX_CACHE") or platformdirs.user_cache_path("spdjax"), "tokens")


def get(key: str) -> Any:
    """The entry with this key, or None."""
    path = folder() / key
    try:
        entry: Any = storage.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    with suppress(OSError):
        path.touch()
    return entry


def put(key: str, entry: Any) -> None:
    """Keep an entry, and drop those used longest ago if the cache would pass its bound."""
    home, bound, saved = folder(), _bound(), storage.dumps(entry)
    if len(saved) > _SLACK * bound:
        return
    with suppress(OSError):
        home.mkdir(parents=True, exist_ok=True, mode=0o700)  # tokens reveal what the files show
        with _sweeping:
            if _room.get(home, 0) < len(saved):
                _room[home] = bound - _sweep(home, (1 - _SLACK) * bound)
            _room[home] = min(_room[home], _SLACK * bound) - len(saved)
        with tempfile.NamedTemporaryFile(dir=home, delete=False) as scratch:
            scratch.write(saved)
        Path(scratch.name).replace(home / key)


def _bound() -> float:
    given = os.environ.get("SPDJAX_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return float(given) * 1e9
    except ValueError:
        raise ValueError(f"SPDJAX_CACHE_GB must be a number of gigabytes, not {given!r}") from None


def _sweep(home: Path, limit: float) -> int:
    """Delete the oldest entries until the rest are within `limit`, and return their bytes."""
    entries = []
    for path in home.iterdir():
        with suppress(FileNotFoundError):  # another process may be sweeping too
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= limit:
            break
        path.unlink(missing_ok=True)
        total -= size
    return total
