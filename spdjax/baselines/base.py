"""The baselines' base class, which embeds sets and compares them with the training sets."""

import itertools
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from spdjax import data
from spdjax.data.checks import require_change
from spdjax.data.labels import checked_labels
from spdjax.geometry import tiles
from spdjax.storage import Record
from spdjax.threads import slices

Embeddings = Float[np.ndarray, "n ..."]

_BLOCK_VALUES = 2**26


class Baseline(Record):
    """A fitted method, with the embeddings and labels of its training sets."""

    gallery: Float[Any, "train ..."]
    labels: Shaped[np.ndarray, " train"]
    features: int = struct.field(pytree_node=False)

    def embed(self, sets: data.SetsLike) -> Embeddings:
        """What the method stores for each set."""
        sets = data.as_sets(sets)
        if sets.features != self.features:
            raise ValueError(
                f"these sets have {sets.features} features, but the training sets had "
                f"{self.features}"
            )
        return self._embed(sets)

    def distances(self, sets: data.SetsLike) -> Float[np.ndarray, "n train"]:
        """The squared distance from each set to each training set."""
        return self._compare(self.embed(sets))

    def predict(self, sets: data.SetsLike) -> Shaped[np.ndarray, " n"]:
        """The label of each set's nearest training set."""
        return self.labels[self.distances(sets).argmin(1)]

    def _embed(self, sets: data.Sets) -> Embeddings:
        raise NotImplementedError

    def _compare(self, queries: Embeddings) -> Float[np.ndarray, "n train"]:
        return squared_distances(queries, self.gallery)


def labelled(
    sets: data.SetsLike, labels: ArrayLike | None
) -> tuple[data.Sets, Shaped[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """The sets, their labels, and the number of each one's class."""
    sets = data.as_sets(sets)
    labels = checked_labels(sets, labels)
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"fitting needs at least 2 classes, but the labels have {len(classes)}")
    require_change(sets)
    return sets, labels, numbers


def squared_distances(
    a: Float[np.ndarray, "n k"], b: Float[np.ndarray, "m k"] | None = None
) -> Float[np.ndarray, "n m"]:
    """The squared distances between the rows of `a` and of `b`, or among those of `a`.

    The rows stay on the host, and go to the device a block at a time.
    """
    within, b = b is None, a if b is None else b
    table = np.empty((len(a), len(b)), a.dtype)
    rows = max(_BLOCK_VALUES // max(a.shape[1], 2**13), 1)
    for i, j in itertools.product(slices(len(a), rows), slices(len(b), rows)):
        table[i, j] = table[j, i].T if within and j.start < i.start else _euclidean(a[i], b[j])
    return table


_euclidean = jax.jit(tiles.euclidean)
