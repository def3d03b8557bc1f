"""An exact index of packed codes, searched by the distance that their encoder supplies."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from spdjax import storage
from spdjax.arguments import are_paths, require_positive
from spdjax.codes import as_rows
from spdjax.distances import Encoder, Scannable
from spdjax.search import neighbours
from spdjax.search.engine import Engine
from spdjax.search.files import Files, SavedIndex
from spdjax.search.host import DistanceMatrix
from spdjax.search.items import Items, as_column, as_ids
from spdjax.search.queries import batches, encoded
from spdjax.search.selection import Found, join

_CHANGING = threading.Lock()


class Index:
    """Exact search among items, ordered by distance and then by insertion.

    Without an `encoder`, items and queries are packed codes. Queries may always be an object with
    a `to` method, as in `spdjax.distances`. Every search takes `allowed`, which limits it to some
    ids, or to the rows where a bool mask is true.

    With a `mesh`, the codes are split over its devices. If it spans processes, each holds only the
    items that it adds, and all make the same calls with the same queries. A device keeps up to
    `device_bytes` of codes, by default half its memory, and the rest streams from the host.
    """

    def __init__(
        self,
        encoder: Encoder | None = None,
        *,
        mesh: Mesh | None = None,
        device_bytes: int | None = None,
    ) -> None:
        if encoder is not None and (isinstance(encoder, type) or not hasattr(encoder, "query")):
            raise TypeError(
                f"Index takes a fitted encoder, not a {type(encoder).__name__}: fit one first, or "
                "use Index.from_codes for packed codes"
            )
        self.encoder, self._engine, self._next_id = encoder, Engine(mesh, device_bytes), 0
        self._items = Items({"codes": np.zeros((0, 0), np.uint8), "ids": as_ids([])})
        self._files = Files(self._engine.shard, self._engine.shards)

    @classmethod
    def from_codes(
        cls, codes: ArrayLike, ids: Any = None, labels: Any = None, **options: Any
    ) -> Self:
        """An index of packed `codes`, such as Faiss's. `options` are those of `Index`."""
        index = cls(**options)
        index.add_codes(codes, ids, labels)
        return index

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"Index({len(self)} items, {self._items.width}-byte codes)"

    @property
    def codes(self) -> np.ndarray:
        """The packed codes in insertion order. They are read-only, as are `ids` and `labels`."""
        return self._items.view("codes")

    @property
    def ids(self) -> np.ndarray:
        return self._items.view("ids")

    @property
    def labels(self) -> np.ndarray | None:
        return self._items.view("labels") if "labels" in self._items.columns else None

    def add(self, items: Any, ids: Any = None, labels: Any = None) -> None:
        """Encode and add `items`. Ids are integers or strings, and by default count up.

        If the encoder is a trained model, `items` may be paths. The sets that are found there
        bring their own labels, and their names serve as ids.
        """
        if are_paths(items) and (read := getattr(self.encoder, "read", None)):
            items = read(items)
            ids = items.names if ids is None else ids
            if labels is None and len(self) and self.labels is not None:
                labels = np.full(len(items), "") if items.labels is None else items.labels
            elif labels is None and not len(self):
                labels = items.labels
        self.add_codes(items if self.encoder is None else self.encoder.encode(items), ids, labels)

    def add_codes(self, codes: Any, ids: Any = None, labels: Any = None) -> None:
        """Add items that are already encoded."""
        codes, engine = np.asarray(as_rows(codes)), self._engine
        if codes.shape[1:] != (self._width or codes.shape[-1],) or not codes.shape[-1]:
            wanted = self._width or "bytes"
            raise ValueError(f"codes must have shape (items, {wanted}), not {codes.shape}")
        with _CHANGING:
            start = self._next_id + int(sum(engine.gather(np.array(len(codes)))[: engine.shard]))
            ids = as_ids(np.arange(start, start + len(codes)) if ids is None else ids)
            new = {"codes": codes, "ids": ids}
            if labels is not None:
                new["labels"] = as_column(labels, "labels")
            self._items = self._items.extended(new)
            last = np.array(ids.max(initial=-1) if ids.dtype.kind == "i" else -1)
            self._next_id = max(self._next_id, *(int(x) + 1 for x in engine.gather(last)))

    def remove(self, ids: Any) -> int:
        """Remove every item that has one of `ids`, and return how many there were."""
        with _CHANGING:
            before, self._items = len(self), self._items.without(ids)
            return before - len(self)

    def search(self, queries: Any, k: int = 10, *, allowed: Any = None) -> Found:
        """The `(distances, ids)` of each query's `k` nearest items. Short results end in id -1."""
        return neighbours.padded(self._nearest(queries, k, allowed, "ids"), k)

    def radius_search(
        self, queries: Any, radius: float, *, allowed: Any = None
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The `(distances, ids)` of all items at `radius` or nearer, with an array per query."""
        if np.isnan(radius):
            raise ValueError("radius must be a number, not NaN")
        search, parts = self._prepare(queries, neighbours.FIRST_TRY, allowed, "ids")
        found = [each for part in parts for each in neighbours.within(search, part, radius)]
        return [distances for distances, _ in found], [ids for _, ids in found]

    def classify(self, queries: Any, k: int = 1, *, allowed: Any = None) -> np.ndarray:
        """The commonest label among the `k` nearest items. Of tied labels, the nearest wins."""
        if len(self) and (self.labels is None or self.labels.ndim > 1):
            raise ValueError("classify needs one label for each item: pass labels to add")
        _, labels = self._nearest(queries, k, allowed, "labels" if len(self) else "ids")
        if not labels.shape[1]:
            raise ValueError("there are no items to vote: add some, or allow more")
        return neighbours.vote(labels)

    def rerank(
        self,
        queries: Any,
        finer: Callable[[Any, np.ndarray], ArrayLike],
        k: int = 10,
        *,
        shortlist: int = 100,
        allowed: Any = None,
    ) -> Found:
        """The `k` best of each query's `shortlist` nearest items, by a finer distance.

        `finer(queries, ids)` receives a (queries, shortlist) array of ids, which never holds
        padding, and returns the distance to each.
        """
        require_positive(k=k)
        coarse, ids = self._nearest(queries, max(shortlist, k), allowed, "ids")
        distances = finer(queries, ids) if ids.size else coarse
        return neighbours.padded(neighbours.reordered(ids, distances, k), k)

    def distances(self, queries: Any) -> DistanceMatrix:
        """All (queries, items) distances, for the metrics. They are computed as they are read."""
        if self._engine.shards > 1:
            raise ValueError("no process holds every item of this index: load it without a mesh")
        if not len(codes := self.codes):
            raise ValueError("the index is empty: add items first")
        return DistanceMatrix(encoded(self.encoder, queries, codes.shape[1]), codes)

    def save(self, path: storage.PathLike) -> None:
        """Write the encoder, codes, ids and labels, atomically.

        If the index was loaded from `path` and another writer has saved there since, this is an
        error, because it would undo their work. Several processes each write their own shard, to
        a `path` that holds `{process}`.
        """
        file = self._files.own(path)
        with storage.locked(file):  # taken first, so that threads save their states in order
            with _CHANGING:
                saved = SavedIndex(self.encoder, self._items.columns, self._next_id)
            self._files.write(file, saved)

    @classmethod
    def load(cls, path: storage.PathLike, *, mmap: bool = False, **options: Any) -> Self:
        """Read a saved index. `options` are those of `Index`.

        With `mmap` the items stay on disk, and are checked for damage when they are first used.
        Several processes each read their own `{process}` file, or their shard of a whole one.
        """
        return cls(**options)._restore(path, mmap)

    @classmethod
    @contextmanager
    def editing(cls, path: storage.PathLike, **options: Any) -> Iterator[Self]:
        """Load an index, and save it when the block succeeds. Other writers wait until then."""
        index = cls(**options)
        with storage.locked(index._files.own(path)):
            yield index._restore(path, mmap=False)
            index.save(path)

    @property
    def _width(self) -> int:
        """The bytes in the encoder's codes, or 0 with no encoder."""
        return 0 if self.encoder is None else -(-self.encoder.bits // 8)

    def _restore(self, path: storage.PathLike, mmap: bool) -> Self:
        self.encoder, self._items, self._next_id = self._files.read(path, mmap)
        return self

    def _prepare(
        self, queries: Any, k: int, allowed: Any, column: str
    ) -> tuple[Callable[[Scannable, int], Found], Iterator[Scannable]]:
        """A search of the items as they are now, which answers with `column`, and its queries."""
        require_positive(k=k)
        items = self._items
        codes, values = items.columns["codes"], items.columns[column]
        search = functools.partial(self._engine.search, codes, values, items.mask(allowed))
        return search, batches(self.encoder, queries, items.width or self._width, k)

    def _nearest(self, queries: Any, k: int, allowed: Any, column: str) -> Found:
        search, parts = self._prepare(queries, k, allowed, column)
        return join(search(part, k) for part in parts)


SavedIndex._opens_as = Index  # so that `spdjax.load` opens a saved index as an `Index`
