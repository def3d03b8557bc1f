"""`Archive`: a searchable file of the videos and photos in some folders."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spdjax import storage
from spdjax.archive import duplicates, models, plain, roots, searching
from spdjax.archive.catalogue import Member
from spdjax.archive.file import File
from spdjax.archive.following import Changes, follow, followed
from spdjax.archive.indexing import Run
from spdjax.archive.listing import Paths, absolute, absolute_paths, listing, several
from spdjax.archive.pages import Entry
from spdjax.archive.searching import Answer, Match
from spdjax.archive.team import Team
from spdjax.arguments import require_positive
from spdjax.data.sources import Note
from spdjax.search import Index
from spdjax.storage import PathLike, is_archive, load


class Archive:
    """A searchable file of the videos and photos in some folders. It needs no labels.

    Every call works on the file as it is then, so several processes may use it at once. The file
    is made by the first `add`.

    Args:
        path: The archive's file, or a file from `Index.save`.
        model: A trained `SetHasher`, which makes the sets of a query's class come first. By
            default there is none, or the one that the file already has.
        features: For a new archive with no model: "dinov2-small", which is the default for
            pictures, "pixels", or a folder of weights. Otherwise, where its weights are now.
        replace: Begin a new archive. What is at `path` stays until there is something to save.
        progress: Draw progress bars.
        note: Takes a sentence about each kind of file that is passed over, or damage that is.
    """

    def __init__(
        self,
        path: PathLike,
        model: Any = None,
        *,
        features: PathLike | None = None,
        replace: bool = False,
        progress: bool = False,
        note: Note | None = None,
    ) -> None:
        self.path = Path(absolute(path))
        self._file = File(self.path, path, replace)
        self._given, self._features, self._progress, self._note = model, features, progress, note

    def __len__(self) -> int:
        with self._file.reading() as catalogue:
            return len(catalogue)

    def __repr__(self) -> str:
        return f"Archive({str(self.path)!r})"

    @property
    def model(self) -> Any:
        """A trained `SetHasher`, or where there is none, a record of how files are read."""
        if self._file.model is None:
            if self._given is None:
                with self._file.reading() as catalogue:
                    self._given = catalogue.model
            self._file.model = models.with_features(self._given, self._features)
        return self._file.model

    def sets(self) -> list[Member]:
        """The name and the label of each set."""
        with self._file.reading() as catalogue:
            return [*map(catalogue.member, catalogue.entries())]

    def add(self, paths: Paths, team: Team | None = None) -> Changes:
        """Index the sets in folders, manifests or files, and from now on follow those paths.

        A set that the archive has is not read again, even if it has moved. Bad files are skipped.
        With a `team`, every process makes this call, and they share the files.
        """
        storage.check_writable(self.path)
        given = absolute_paths(paths)
        found, skipped = listing(given, self._note)
        new = not self._file.exists()
        if new and self._given is None:
            self._file.model = models.untrained(found, skipped, self._features)
        self._file.model = self.model
        run = Run(self._file, self._note, self._progress, building=sorted(given) if new else [])
        return follow(run, found, skipped, team=team)

    def update(self) -> Changes:
        """Bring the archive into step with its folders, reading only new and changed files.

        If one of the folders is missing or empty as a whole, this is an error and changes nothing.
        """
        self._file.model = self.model
        with self._file.reading() as catalogue:
            found, skipped = followed(catalogue, self._note)
        return follow(Run(self._file, self._note, self._progress), found, skipped, updating=True)

    def remove(self, names: Paths) -> int:
        """Drop the sets with these names, or below these folders, and return how many they were.

        The files are left alone, so `update` adds again those that are in a followed folder. A
        name that matches nothing is an error, and then nothing is dropped.
        """
        given = {os.fspath(name): absolute(name) for name in several(names)}
        wanted, matched = {*given, *given.values()}, set()
        self._file.model = self.model
        with self._file.writing() as catalogue:

            def matches(*paths: str) -> bool:
                matched.update(hits := [hit for p in paths for hit in roots.above(p, wanted)])
                return bool(hits)

            def drop(entry: Entry) -> Entry | None:
                return None if matches(catalogue.name(entry), catalogue.path(entry)) else entry

            dropped = catalogue.revise(drop)
            catalogue.forget(matches)
            for name in (name for name, path in given.items() if not {name, path} & matched):
                raise ValueError(f"{self._file.name} has no set {name}: see 'spdjax list'")
        return dropped

    def search(self, queries: Paths, k: int = 10) -> list[Answer]:
        """The `k` best matches of each clip, folder of photos or picture. Copies come first."""
        require_positive(k=k)
        model, paths = self.model, absolute_paths(queries)
        return searching.answers(self._file, model, paths, k, self._note, self._progress)

    def duplicates(self) -> list[list[Match]]:
        """The groups of sets that are copies of one another. Each begins with its longest set."""
        with self._file.reading() as catalogue:
            has_long_codes = catalogue.column("firsts").all()
            suspects = duplicates.suspects(catalogue, self._progress) if has_long_codes else []
        if has_long_codes:
            return duplicates.groups(suspects, self._note, self._progress)
        # A plain index has no long codes, so its files are read for the occasion.
        paths = [*dict.fromkeys(member.path for member in self.sets())]
        with TemporaryDirectory() as folder:
            whole = Archive(Path(folder, "archive"), self.model, progress=self._progress)
            present = [path for path in paths if Path(path).exists()]
            if not present:
                raise ValueError(f"the files of {self._file.name} are needed, and none is there")
            if (lost := len(paths) - len(present) + len(whole.add(present).skipped)) and self._note:
                self._note(f"{lost:,} of the files could not be read, and were not compared.")
            return whole.duplicates()

    def check(self) -> None:
        """Read the whole file, and refuse any damage. Other calls check only what they read."""
        with self._file.reading() as catalogue:
            catalogue.check()

    def to_index(self) -> Index:
        """An `Index` in memory with one code for each set, as `spdjax.load` gives for the file."""
        with self._file.reading() as catalogue:
            return plain.as_index(catalogue)

    def is_unfinished(self, paths: Paths) -> bool:
        """Whether the file holds a first `add` of these paths, by this model, that was stopped."""
        with suppress(OSError, ValueError):
            if is_archive(self.path):
                with self._file.reading() as catalogue:
                    building, model = catalogue.head.building, catalogue.model
                if building == sorted(absolute_paths(paths)):
                    wanted = self._given or models.untrained(
                        *listing(building, None), self._features
                    )
                    return models.equal(model, wanted)
        return False

    def _write_back(self, columns: dict[str, Any]) -> None:
        """Save the additions and removals of an `Index` that was loaded from the file."""
        with self._file.writing() as catalogue:
            plain.write_back(Index.from_codes(**columns), catalogue)


def load_model(path: PathLike) -> Any:
    """The model in a model file or inside an index. One that needs no labels counts too."""
    saved = Archive(path).model if is_archive(path) else load(path, mmap=False)
    model = saved.encoder if isinstance(saved, Index) else saved
    if not models.is_usable(model):
        raise ValueError(f"{path} holds no model: make one with 'spdjax train'")
    return model
