"""Any vector encoder, applied to image sets or SPD matrices."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray, UInt8

from spdjax import data
from spdjax.data.checks import require_change
from spdjax.distances import Queries
from spdjax.encoders.base import VectorEncoder
from spdjax.storage import Record
from spdjax.threads import slices

BATCH_VALUES = 2**26


class OnSets(Record, tag="spdjax/OnSets"):
    """Encodes each set by its vectorised log-covariance, `data.log_covariances`."""

    encoder: VectorEncoder
    preprocessing: Any = struct.field(pytree_node=False, default=None)  # of the training sets

    @property
    def bits(self) -> int:
        return self.encoder.bits

    @staticmethod
    def fit(
        method: Any, key: PRNGKeyArray, sets: data.SetsLike, *args: Any, **options: Any
    ) -> "OnSets":
        """Wrap `method.fit(key, data.log_covariances(sets), *args, **options)`."""
        sets = data.as_sets(sets)
        require_change(sets)
        encoder = method.fit(key, data.log_covariances(sets), *args, **options)
        return OnSets(encoder, sets.preprocessing)

    def encode(self, sets: data.SetsLike) -> UInt8[np.ndarray, "sets bytes"]:
        """The packed code of each set."""
        return self._map(self.encoder.encode, sets)

    def query(self, sets: data.SetsLike) -> Queries:
        """The sets as queries, which know their distance to codes."""
        return self._map(self.encoder.query, sets)

    def _map(self, fn: Callable[[np.ndarray], Any], items: data.SetsLike) -> Any:
        sets, columns = data.as_sets(items), self.encoder.mean.shape[0]
        if sets.features * (sets.features + 1) // 2 != columns:
            raise ValueError(
                f"these sets have {sets.features} features, but the encoder was fitted on "
                f"{columns} columns, as sets with {math.isqrt(2 * columns)} features give"
            )
        size = max(BATCH_VALUES // columns, 1)
        if len(sets) <= size:
            return fn(data.log_covariances(sets))
        sets = data.checked(sets)  # so that an error gives a set's place among all, not in a batch
        results = [fn(data.log_covariances(sets.take(some))) for some in slices(len(sets), size)]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *results)
