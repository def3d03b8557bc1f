"""An archive's file: opening it, creating it, and checking that it is the one that was meant."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spdjax import storage
from spdjax.archive import models, plain, store
from spdjax.archive.catalogue import Catalogue, Head
from spdjax.search import Index


class File:
    """Gives transactions on the archive at `path`. A plain index there is converted on the way.

    With `replace`, whatever is at the path counts as absent, and lasts until the first writing.
    """

    def __init__(self, path: Path, name: storage.PathLike, replace: bool) -> None:
        self.path, self.name, self.replace = path, name, replace
        self.model: Any = None  # once it is set, the file must hold this model

    def exists(self) -> bool:
        return not self.replace and self.path.exists()

    @contextmanager
    def reading(self) -> Iterator[Catalogue]:
        if storage.is_archive(self.path):
            with store.transaction(self.path, self.name, writing=False) as blobs:
                yield self._checked(Catalogue(blobs, str(self.path.parent)))
        else:
            with store.created(None, self.name) as blobs:
                yield self._checked(self._converted(blobs))

    @contextmanager
    def writing(self) -> Iterator[Catalogue]:
        """Changes to the catalogue are saved together, if the block succeeds."""
        with storage.locked(self.path):
            if self.exists() and storage.is_archive(self.path):
                with store.transaction(self.path, self.name, writing=True) as blobs:
                    yield (catalogue := self._checked(Catalogue(blobs, str(self.path.parent))))
                    catalogue.save_head()
                return
            with storage.replacing(self.path) as scratch:
                with store.created(scratch, self.name) as blobs:
                    converting = self.exists()
                    catalogue = (
                        self._converted(blobs) if converting else self._new(blobs, self.model)
                    )
                    yield self._checked(catalogue)
                    catalogue.save_head()
                store.discard_journal(self.path)
            self.replace = False

    def _new(self, blobs: store.Store, model: Any) -> Catalogue:
        home = str(self.path.parent)
        catalogue = Catalogue(blobs, home, Head(home))
        catalogue.head.model = catalogue.keep([storage.dumps(model)])
        return catalogue

    def _converted(self, blobs: store.Store) -> Catalogue:
        index: Any = storage.load(self.path)
        if not isinstance(index, Index) or not models.is_usable(index.encoder):
            raise ValueError(f"{self.name} is not an index of sets: make one with 'spdjax index'")
        plain.take_in(index, catalogue := self._new(blobs, index.encoder))
        return catalogue

    def _checked(self, catalogue: Catalogue) -> Catalogue:
        if self.model is not None and not models.equal(self.model, catalogue.model):
            raise ValueError(
                f"{self.name} was made with another model, whose codes do not compare with these: "
                "name no model to use the index's own, or rebuild it with --force"
            )
        return catalogue
