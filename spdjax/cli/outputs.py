"""What commands write, and the guard that keeps them from overwriting anything unasked."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from spdjax import storage
from spdjax.data.finding.manifests import read_index, read_manifest
from spdjax.data.sources import MANIFESTS, has_suffix, ignore, is_data
from spdjax.storage import PathLike

Result = tuple[dict[str, Any], str]  # the object that --json prints, and the text for people

_WEIGHTS = (".safetensors", ".json")  # the files that are read in a folder of weights


class Output:
    """A file to write later. Whatever would stop that is reported now, before the long work."""

    def __init__(
        self, path: Path, overwrite: bool, inputs: Iterable[PathLike] = (), way_out: str = "--force"
    ) -> None:
        storage.check_writable(path)
        self.path, self._version = path, storage.version(path)
        refuse_input(path, inputs)
        if self._version and not overwrite:
            raise ValueError(f"{path} already exists: choose another name, or pass {way_out}")

    def write(self, save: Callable[..., None], *contents: Any) -> None:
        """Call an atomic `save(path, *contents)`, unless the file was written in the meantime."""
        try:
            with storage.locked(self.path):
                if storage.version(self.path) != self._version:
                    raise ValueError(
                        f"{self.path} was written while this command ran, and is left as it is"
                    )
                save(self.path, *contents)
        except OSError as error:
            reason = error.strerror or error.__cause__ or error
            raise OSError(f"cannot write {self.path}: {reason}") from error


def refuse_input(path: Path, inputs: Iterable[PathLike]) -> None:
    """Refuse an output `path` that is, under any name, a file that `inputs` lead to."""
    if not path.exists():
        return
    output = path.stat()
    for given in inputs:
        for file in _files(Path(given).expanduser()):
            with suppress(OSError):  # a missing input is reported when it is read
                if os.path.samestat(output, file.stat()):
                    alias = "" if file == path else f", as {file}"
                    raise ValueError(
                        f"{path} is also an input of this command{alias}: choose another name"
                    )


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 set" and "2 classes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def _files(given: Path) -> Iterator[Path]:
    """The path itself, the files that it lists, and the readable files anywhere below it."""
    yield given
    if given.is_dir():
        yield from _below(given)
    with suppress(OSError, ValueError):  # a faulty list is reported when it is read
        is_manifest = given.is_file() and has_suffix(given, MANIFESTS)
        listed = read_manifest(given, bad=ignore) if is_manifest else read_index(given)
        yield from (Path(file) for source in listed for file in source.files)


def _below(root: Path) -> Iterator[Path]:
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in visited:  # links can form a loop
            subfolders.clear()
            continue
        visited.add(real)
        files = (Path(folder, name) for name in names)
        yield from (file for file in files if is_data(file) or has_suffix(file, _WEIGHTS))
