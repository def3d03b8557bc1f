"""An exact index of packed codes, searched by the distance that their encoder supplies."""

import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from spdjax import storage
from spdjax.codes import as_bytes
from spdjax.distances import Encoder, Lookup, Queries
from spdjax.search.catalog import Catalog, as_ids, as_labels
from spdjax.search.engine import Engine
from spdjax.search.matrix import DistanceMatrix
from spdjax.search.queries import as_queries, entries, padding, part, slices
from spdjax.search.scan import check_k
from spdjax.search.selection import Found, join, take

BATCH_BYTES = 2**26  # of the look-up tables, or the results, of one batch of queries


class SavedIndex(storage.Record):
    """An index as its file holds it."""

    encoder: Any
    columns: dict[str, np.ndarray]  # codes, ids and, if there are any, labels
    next_id: int


class Index:
    """Exact search among items, ordered by distance and then by insertion.

    Without an `encoder`, items and queries are packed codes. Queries may always be one of
    `spdjax.distances`. `allowed` limits a search to some ids, or to a bool mask over the rows.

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
        self.encoder = encoder
        self._engine = Engine(mesh, device_bytes)
        width = 0 if encoder is None else -(-encoder.bits // 8)
        self._catalog = Catalog({"codes": np.zeros((0, width), np.uint8), "ids": as_ids([])})
        self._next_id = 0
        self._changing = threading.Lock()

    @classmethod
    def from_codes(
        cls, codes: ArrayLike, ids: Any = None, labels: Any = None, **options: Any
    ) -> "Index":
        """An index of packed `codes`, such as Faiss's. `options` are those of `Index`."""
        index = cls(**options)
        index.add_codes(codes, ids, labels)
        return index

    def __len__(self) -> int:
        return len(self._catalog)

    @property
    def codes(self) -> np.ndarray:
        """The packed codes in insertion order, read-only, like `ids` and `labels`."""
        return self._catalog.view("codes")

    @property
    def ids(self) -> np.ndarray:
        return self._catalog.view("ids")

    @property
    def labels(self) -> np.ndarray | None:
        return self._catalog.view("labels") if "labels" in self._catalog.columns else None

    def add(self, items: Any, ids: Any = None, labels: Any = None) -> None:
        """Encode and add `items`. Ids are integers or strings, and by default count up."""
        self.add_codes(items if self.encoder is None else self.encoder.encode(items), ids, labels)

    def add_codes(self, codes: ArrayLike, ids: Any = None, labels: Any = None) -> None:
        """Add items that are already encoded."""
        codes = as_bytes(np.asarray(codes))
        width = codes.shape[-1] if self.encoder is None else -(-self.encoder.bits // 8)
        if codes.shape[1:] != (width,) or not width:
            raise ValueError(
                f"codes must have shape (items, {width or 'bytes'}), not {codes.shape}"
            )
        with self._changing:
            start = self._next_id
            if ids is None and self._engine.distributed:
                start += sum(self._engine.gather(np.array(len(codes)))[: jax.process_index()])
            new = {
                "codes": codes,
                "ids": as_ids(np.arange(len(codes)) + start if ids is None else ids),
            }
            if labels is not None:
                new["labels"] = as_labels(labels)
            self._catalog.extend(new)
            last = new["ids"].max(initial=-1) if new["ids"].dtype.kind == "i" else -1
            self._next_id = max(self._next_id, int(max(self._engine.gather(np.array(last)))) + 1)

    def remove(self, ids: Any) -> int:
        """Remove every item that has one of `ids`, and return how many there were."""
        with self._changing:
            return self._catalog.remove(ids)

    def search(self, queries: Any, k: int = 10, *, allowed: Any = None) -> Found:
        """`(distances, ids)` of each query's `k` nearest items. Short results end in id -1."""
        return _padded(self._nearest(queries, k, allowed, "ids"), k)

    def radius_search(
        self, queries: Any, radius: float, *, allowed: Any = None
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """`(distances, ids)`, each with one array a query, of all items at `radius` or nearer."""
        if np.isnan(radius):
            raise ValueError("radius must be a number, not NaN")
        columns, results = self._catalog.columns, []
        mask = self._catalog.mask(allowed)

        def within(batch: Queries, k: int) -> list[Found]:
            """The top k, asked again with a larger k by the queries that it leaves unfinished."""
            distances, ids = self._engine.search(batch, columns["codes"], columns["ids"], k, mask)
            counts = (distances <= radius).sum(-1)
            found = [(d[:n].copy(), i[:n].copy()) for d, i, n in zip(distances, ids, counts)]
            unfinished = np.flatnonzero(counts == k)
            for some in slices(len(unfinished), _batch_size(1, 16 * k)):
                again = within(part(batch, unfinished[some]), 16 * k)
                for query, result in zip(unfinished[some], again, strict=True):
                    found[query] = result
            return found

        for batch in self._batches(queries, 64):
            results += within(batch, 64)
        return [distances for distances, _ in results], [ids for _, ids in results]

    def classify(self, queries: Any, k: int = 1, *, allowed: Any = None) -> np.ndarray:
        """The commonest label among the `k` nearest items. Of tied labels, the nearest wins."""
        _, labels = self._nearest(queries, k, allowed, "labels")
        if labels.ndim != 2 or not labels.shape[1]:
            raise ValueError("classify needs allowed items with one label each: use add(labels=)")
        _, ballots = np.unique(labels, return_inverse=True)
        ballots += labels.size * np.arange(len(labels))[:, None]
        _, ballots, votes = np.unique(ballots, return_inverse=True, return_counts=True)
        return take(labels, votes[ballots].argmax(-1, keepdims=True))[:, 0]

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

        `finer(queries, ids)` gives the distance to each of a (queries, shortlist) array of ids, none
        of which is padding.
        """
        check_k(k)
        coarse, ids = self._nearest(queries, max(shortlist, k), allowed, "ids")
        distances = np.asarray(finer(queries, ids)) if ids.size else coarse
        if distances.shape != ids.shape or np.isnan(distances).any():
            raise ValueError(
                f"finer must return distances of shape {ids.shape} with no NaN, and returned shape "
                f"{distances.shape}"
            )
        order = np.argsort(distances, kind="stable")[:, :k]
        return _padded((take(distances, order), take(ids, order)), k)

    def distances(self, queries: Any) -> DistanceMatrix:
        """All (queries, items) distances, computed as they are read: the input of the metrics."""
        if self._engine.distributed:
            raise ValueError("no process holds every item of this index: load it without a mesh")
        return DistanceMatrix(self._encode(queries), self.codes)

    def save(self, path: storage.PathLike) -> None:
        """Write the encoder, codes, ids and labels, atomically.

        Several processes each write their share, to a `path` that holds `{process}`.
        """
        if self._engine.distributed and "{process}" not in os.fspath(path):
            raise ValueError(f"each process saves its own share: put {{process}} in {path}")
        with self._changing:
            saved = SavedIndex(self.encoder, self._catalog.columns, self._next_id)
        saved.save(self._own(path))

    @classmethod
    def load(cls, path: storage.PathLike, *, mmap: bool = False, **options: Any) -> "Index":
        """Read a saved index. With `mmap` it stays on disk. `options` are those of `Index`.

        Several processes each read their own `{process}` file, or their share of a whole one.
        """
        index = cls(**options)
        split = index._engine.distributed and "{process}" not in os.fspath(path)
        saved = storage.load(index._own(path), SavedIndex, mmap=mmap or split)
        if split:
            mine = jax.process_index(), jax.process_count()
            shares = {n: np.array_split(x, mine[1])[mine[0]] for n, x in saved.columns.items()}
            saved = saved.replace(columns=shares if mmap else jax.tree.map(np.array, shares))
        return index._restore(saved)

    def _restore(self, saved: SavedIndex) -> "Index":
        self.encoder, self._next_id = saved.encoder, saved.next_id
        self._catalog = Catalog(saved.columns)
        return self

    def _own(self, path: storage.PathLike) -> storage.PathLike:
        if not self._engine.distributed:
            return path
        return os.fspath(path).replace("{process}", str(jax.process_index()))

    def _nearest(self, queries: Any, k: int, allowed: Any, column: str) -> Found:
        """Distances and `column` of the `k` nearest items, or of all if they are fewer."""
        check_k(k)
        columns, mask = self._catalog.columns, self._catalog.mask(allowed)
        if column not in columns and len(self):
            raise ValueError(f"this index has no {column}: pass them to add")
        codes, values = columns["codes"], columns.get(column, columns["ids"])
        batches = self._batches(queries, k)
        return join([self._engine.search(batch, codes, values, k, mask) for batch in batches])

    def _batches(self, queries: Any, k: int) -> Iterator[Queries]:
        """Encoded queries, few enough at a time to bound the work area."""
        size = _batch_size(self.encoder.bits if self.encoder else 1, k)
        rows = isinstance(queries, np.ndarray | jax.Array) and queries.ndim > 1
        many = rows and len(queries) > (
            chunk := _batch_size(self.encoder.bits if self.encoder else 1, 1)
        )
        for items in (queries[some] for some in slices(len(queries), chunk)) if many else [queries]:
            encoded = self._encode(items)
            for some in slices(len(entries(encoded)), size) or [slice(0)]:
                yield part(encoded, some)

    def _encode(self, queries: Any) -> Queries:
        if self.encoder is not None and not isinstance(queries, Queries):
            queries = self.encoder.query(queries)
        if isinstance(queries, Queries):
            queries = type(queries)(np.asarray(jax.device_get(entries(queries))))
        queries = as_queries(queries if isinstance(queries, Queries) else np.asarray(queries))
        if isinstance(queries, Lookup) and not (finite := np.isfinite(queries.tables)).all():
            raise ValueError(f"the distances of query {np.argwhere(~finite)[0, 0]} are not finite")
        return queries


def load(path: storage.PathLike, kind: type = object, *, mmap: bool = False) -> Any:
    """Read a saved model, encoder or index. Given a `kind`, anything else is an error."""
    saved: Any = storage.load(path, SavedIndex if kind is Index else kind, mmap=mmap)
    return Index()._restore(saved) if isinstance(saved, SavedIndex) else saved


def _batch_size(bits: int, k: int) -> int:
    return max(BATCH_BYTES // max(128 * bits, 32 * k), 1)


def _padded(found: Found, k: int) -> Found:
    distances, ids = found
    ids = ids.astype(object) if ids.dtype.kind == "U" else ids
    if short := k - ids.shape[1]:
        distances, ids = (
            np.hstack([x, np.full((len(x), short), filler, x.dtype)])
            for x, filler in [(distances, padding(distances.dtype)), (ids, -1)]
        )
    return distances, ids
