"""Find the sets at some paths, and note what is wrong there in place of stopping at it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spdjax.data.finding import EMPTY, AmbiguousLabels, label_sets, list_sets, summarised
from spdjax.data.sources import Note, Source, is_data, is_stored
from spdjax.storage import PathLike

Paths = PathLike | Iterable[PathLike]


class Listed(NamedTuple):
    path: str
    source: Source
    root: tuple[str, bool]  # as `roots` explains
    alone: bool  # whether nothing else was at its path, so that an array file may hold many sets

    @property
    def may_hold_many(self) -> bool:
        return self.alone and is_stored(self.source) and self.source.label is None

    @property
    def one_set_unless_alone(self) -> Source:
        """The source for `data.load`, which takes one that has a label for a single set."""
        return self.source if self.may_hold_many else self.source._replace(label="-")


class Skipped(NamedTuple):
    """A file or a folder that could not be indexed."""

    name: str
    reason: str


def absolute(path: PathLike) -> str:
    """A path that means the same from any working folder. Links stay as the user wrote them."""
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100


def several(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def absolute_paths(paths: Paths) -> list[str]:
    """One or more paths, which must all exist."""
    if not (given := several(paths)):
        raise ValueError("there are no paths to read")
    for path in (path for path in given if not Path(absolute(path)).exists()):
        raise FileNotFoundError(f"there is no file or folder {path}")
    return [*map(absolute, given)]


def listing(paths: Iterable[str], note: Note | None) -> tuple[list[Listed], list[Skipped]]:
    """Each set at some absolute paths, once, and the bad files and empty folders among them."""
    found: dict[str, Listed] = {}
    skipped: dict[str, str] = {}

    def bad(path: Path, reason: str) -> None:
        skipped[absolute(path)] = f"it {reason}"

    with summarised(note) as passed_over:

        def left_out(path: Path, reason: str) -> None:
            empty = reason.startswith(EMPTY) and not any(map(Path.is_file, path.rglob("[!.]*")))
            (bad if empty else passed_over)(path, reason)

        for path in map(Path, paths):
            if path.is_file() and not is_data(path):
                bad(path, "is not a video, a picture, a manifest or an array file")
                continue
            sources = list_sets(path, not path.is_dir(), bad, left_out, loose=True)
            if path.is_dir() and sources:
                with suppress(AmbiguousLabels):  # an archive needs no labels
                    sources = label_sets(sources, path)
            followed = path.is_dir() or [source.path for source in sources] != [path]
            root = str(path if followed else path.parent), followed
            for source in sources:
                new = Listed(os.path.normpath(source.path), source, root, len(sources) == 1)
                found[new.path] = max(found.get(new.path, new), new, key=_preference)
    return list(found.values()), [Skipped(*pair) for pair in skipped.items()]


def is_unreachable(path: str) -> bool:
    """Whether a folder cannot be looked into, so that nothing is known of the sets below it."""
    try:
        os.scandir(path).close()
    except OSError:
        return True
    return False


def nothing_to_index(skipped: list[Skipped]) -> ValueError:
    others = f", and {len(skipped) - 1:,} more were skipped" * (len(skipped) > 1)
    return ValueError(f"there is nothing to index: {skipped[0].name}: {skipped[0].reason}{others}")


def _preference(listed: Listed) -> tuple[bool, bool]:
    """A set that is found twice belongs to the path that gives it a label, or is followed."""
    return listed.source.label is not None, listed.root[1]
