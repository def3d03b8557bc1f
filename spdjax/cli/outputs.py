"""What commands write, and the guard that keeps them from overwriting anything unasked."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from spdjax import storage

Result = tuple[dict[str, Any], str]  # for --json, and for people


class Output:
    """A file to write later. Whatever would stop that is reported now, before the long work."""

    def __init__(
        self, path: Path, overwrite: bool, inputs: Iterable[Path] = (), way_out: str = "--force"
    ) -> None:
        storage.check_writable(path)
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise ValueError(f"{path} is also an input of this command: choose another name")
        if path.exists() and not overwrite:
            raise ValueError(f"{path} already exists: choose another name, or pass {way_out}")
        self.path = path
        self._version = self._current_version()

    def write(self, save: Callable[[Path], None]) -> None:
        """Call an atomic `save`, unless something else has written the file in the meantime."""
        if self._current_version() != self._version:
            raise ValueError(
                f"{self.path} was written while this command ran, and is left as it is"
            )
        try:
            save(self.path)
        except OSError as error:
            reason = error.strerror or error.__cause__ or error
            raise OSError(f"cannot write {self.path}: {reason}") from error

    def _current_version(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.exists() else None
        return None if status is None else (status.st_ino, status.st_mtime_ns)


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 set" and "2 classes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
