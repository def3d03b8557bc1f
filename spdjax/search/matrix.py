"""A distance matrix that is never held whole."""

from typing import Any

import numpy as np

from spdjax.distances import Scannable
from spdjax.search import host
from spdjax.search.queries import check_match


class DistanceMatrix:
    """The (queries, items) distances. A slice `[a:b, c:d]` is computed when it is read."""

    def __init__(self, queries: Scannable, codes: np.ndarray) -> None:
        check_match(queries, codes)
        self._queries, self._codes = queries, np.asarray(codes)
        self.shape = (len(queries.entries), len(codes))

    def __getitem__(self, tile: tuple[slice, slice]) -> np.ndarray:
        if not isinstance(tile, tuple) or [type(axis) for axis in tile] != [slice, slice]:
            raise TypeError("read distances by two slices, [a:b, c:d], or whole with np.asarray")
        return host.distances(
            self._queries.part(tile[0]), np.ascontiguousarray(self._codes[tile[1]])
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:, :], dtype)
