"""Rankings read tile by tile from a distance matrix, and reduced to their groups of ties."""

from collections.abc import Callable, Iterator
from typing import Any, TypedDict, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from spdjax.metrics.agreement import numbered
from spdjax.metrics.ties import Ties, from_counts, from_distances
from spdjax.threads import parallel_map, slices

TILE = 2**19  # distances that a thread holds at a time
MAX_LEVELS = 2**11  # integer distances below this are counted, with no sort

T = TypeVar("T")
Tile = tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]


class Relevance(TypedDict, total=False):
    """The options of every retrieval metric."""

    neighbors: ArrayLike  # replaces labels: each query's relevant columns, padded with -1
    leave_one_out: bool  # query i is database item i, which is left out of its own ranking


class Rankings:
    """A distance matrix, and which of its entries are relevant."""

    def __init__(
        self,
        distances: Any,
        query_labels: ArrayLike | None,
        database_labels: ArrayLike | None,
        neighbors: ArrayLike | None = None,
        leave_one_out: bool = False,
    ) -> None:
        if isinstance(distances, jax.Array) or not hasattr(distances, "shape"):
            distances = np.asarray(distances)
        shape = tuple(distances.shape)
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"distances must be a (queries, database) matrix, not {shape}")
        if leave_one_out and shape[0] != shape[1]:
            raise ValueError(f"leave_one_out needs a square matrix of distances, not {shape}")
        self.distances, self.leave_one_out = distances, leave_one_out
        self.queries, self.items = shape
        if neighbors is None and query_labels is not None and database_labels is not None:
            self.relevant = _by_label(np.asarray(query_labels), np.asarray(database_labels), shape)
        elif neighbors is not None and query_labels is None and database_labels is None:
            self.relevant = _by_neighbours(np.asarray(neighbors), shape)
        else:
            raise TypeError("give either query_labels and database_labels, or neighbors")

    def map_blocks(self, fn: Callable[[slice], T]) -> list[T]:
        """Apply `fn` to blocks of a few queries, on all cores."""
        return parallel_map(fn, slices(self.queries, max(TILE // self.items, 16)))

    def tiles(self, block: slice) -> Iterator[Tile]:
        """A block's distances, their relevance, and the (row, column) indices to leave out."""
        for columns in slices(self.items, max(TILE // (block.stop - block.start), 1)):
            distances = np.asarray(self.distances[block, columns])
            if distances.dtype.kind not in "biuf":  # bfloat16 is cast; text and complex are errors
                distances = distances.astype(np.float32, casting="safe")
            if distances.dtype.kind == "f" and np.isnan(distances.min()):
                query, item = np.argwhere(np.isnan(distances))[0] + (block.start, columns.start)
                raise ValueError(f"the distance from query {query} to item {item} is NaN")
            both = np.arange(max(block.start, columns.start), min(block.stop, columns.stop))
            both = both if self.leave_one_out else both[:0]
            own = both - block.start, both - columns.start
            yield distances, self.relevant(block, columns), own

    def map_ties(
        self, metric: Callable[[Ties], np.ndarray], depth: int | None = None
    ) -> np.ndarray:
        """Apply `metric`, which gives one result for each query that has a relevant item.

        Items behind the first `depth` ranks may count as tied.
        """

        def of_block(block: slice) -> np.ndarray:
            if (counted := self._counted(block)) is not None:
                return metric(counted)
            parts = slices(block.stop, max(TILE // self.items, 1), block.start)
            return np.concatenate([metric(from_distances(*self._rows(p), depth)) for p in parts])

        return np.concatenate(self.map_blocks(of_block))

    def _counted(self, block: slice) -> Ties | None:
        """Count the items and the hits at each distance, if the distances are small integers."""
        counts = np.zeros((block.stop - block.start, 0, 2), np.int64)
        for distances, relevant, own in self.tiles(block):
            if distances.dtype.kind not in "biu" or distances.min() < 0:
                return None
            levels = max(int(distances.max()) + 1, counts.shape[1])
            if levels > min(MAX_LEVELS, TILE // len(counts)):
                return None
            bins: np.ndarray = distances.astype(np.uint16)
            bins += bins
            bins += relevant
            bins = bins + 2 * levels * np.arange(len(counts))[:, None]
            found = np.bincount(bins.ravel(), minlength=2 * levels * len(counts))
            found[bins[own]] -= 1
            earlier, counts = counts, found.reshape(len(counts), levels, 2)
            counts[:, : earlier.shape[1]] += earlier
        return from_counts(counts[..., 0] + counts[..., 1], counts[..., 1])

    def _rows(self, block: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each query's distance to every item of its ranking, and their relevance."""
        tiles, masks, _ = zip(*self.tiles(block), strict=True)
        distances, relevant = np.hstack(tiles), np.hstack(masks)
        if self.leave_one_out:
            others = np.arange(self.items) != np.arange(block.start, block.stop)[:, None]
            distances, relevant = (x[others].reshape(len(x), -1) for x in (distances, relevant))
        return distances, relevant


def _by_label(
    queries: np.ndarray, database: np.ndarray, shape: tuple[int, ...]
) -> Callable[[slice, slice], np.ndarray]:
    if (queries.shape[:1] + database.shape[:1], queries.shape[1:]) != (shape, database.shape[1:]):
        raise ValueError(
            f"distances of shape {shape} need labels for {shape[0]} queries and {shape[1]} "
            f"items, but the labels have shapes {queries.shape} and {database.shape}"
        )
    if queries.size == len(queries):
        queries, database = numbered(queries.ravel(), database.ravel())
        return lambda block, columns: queries[block, None] == database[columns]
    if queries.ndim > 2 or not all(((x == 0) | (x == 1)).all() for x in (queries, database)):
        raise ValueError("multiple labels must be an (items, classes) matrix of 0 and 1")
    queries = queries.astype(np.float32)  # BLAS multiplies only floats
    return lambda block, columns: queries[block] @ database[columns].astype(np.float32).T > 0


def _by_neighbours(
    neighbors: np.ndarray, shape: tuple[int, ...]
) -> Callable[[slice, slice], np.ndarray]:
    if neighbors.ndim != 2 or len(neighbors) != shape[0] or neighbors.dtype.kind not in "iu":
        raise ValueError(
            f"neighbors must hold a row of integers for each of {shape[0]} queries, but is "
            f"{neighbors.dtype} of shape {neighbors.shape}"
        )
    if neighbors.max(initial=0) >= shape[1]:
        raise ValueError(f"neighbors name item {neighbors.max()} of a database of {shape[1]}")

    def relevant(block: slice, columns: slice) -> np.ndarray:
        offsets = neighbors[block].astype(np.int64) - columns.start
        mask = np.zeros((len(offsets), columns.stop - columns.start), bool)
        inside = (offsets >= 0) & (offsets < mask.shape[1])
        mask[np.nonzero(inside)[0], offsets[inside]] = True
        return mask

    return relevant
