"""Near-duplicates, such as clips of one video, which must stay on one side of any split."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from spdjax import data
from spdjax.data.labels import checked_labels
from spdjax.recipes import units

_NEAR = 0.25  # sets are near below this fraction of the median squared distance in their class
_SMALL_GROUP = 8  # a group may always hold this many sets
_FEWEST_GROUPS = 4  # a larger group must be so small that its class could hold this many of them
_BLOCK = 4096  # the most sets that are compared with each other
_CHANNELS = 48  # this many rows and columns of a matrix are enough to recognise it


def near_duplicates(sets: data.SetsLike, labels: Any = None) -> Int[np.ndarray, " n"]:
    """A group number for each set, which is the same for near-duplicates within a class.

    No class of two sets or more ends as one group. `labels` are by default those of the sets.
    """
    sets = sets if isinstance(sets, data.PatchSets) else data.checked(sets)
    return groups(type(sets), summaries(sets), checked_labels(sets, labels))


def groups(kind: type, summaries: np.ndarray, labels: np.ndarray) -> Int[np.ndarray, " n"]:
    """`near_duplicates` from the `summaries` of sets of the type `kind`.

    Each class is standardised alone, or the differences between classes would hide the rest.
    """
    first = np.arange(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        vectors = _standardised(kind, summaries[members])
        for block in np.array_split(np.arange(len(members)), -(-len(members) // _BLOCK)):
            first[members[block]] = members[block][_first_alike(vectors[block])]
    return np.unique(first, return_inverse=True)[1]


def summaries(sets: data.Sets | data.PatchSets) -> Float[np.ndarray, "n ..."]:
    """What is compared of each set: its mean tokens, its means and variances, or its matrix."""
    if isinstance(sets, data.PatchSets):
        return sets.means.reshape(len(sets), 2 * sets.features).astype(float)
    if isinstance(sets, data.ImageSets):
        return units.means_and_variances(sets)
    step = -(-sets.features // _CHANNELS)
    return sets.matrices[:, ::step, ::step].astype(float)


def _standardised(kind: type, summaries: np.ndarray) -> Float[np.ndarray, "n features"]:
    """Summaries as vectors that do not depend on the units of the features."""
    if issubclass(kind, data.PatchSets):  # a token's features all have the same unit
        return summaries
    if issubclass(kind, data.ImageSets):
        means, variances = summaries.swapaxes(0, 1)
        overall = units.variance(means, np.ones(len(means))) + variances.mean(0)
        scales = units.scales(overall, summaries.dtype)
        return np.hstack([means * scales, np.sqrt(variances) * scales])
    scales = units.scales(np.einsum("nii->i", summaries), summaries.dtype)
    matrices = _unit_norm(summaries * scales * scales[:, None])
    values, vectors = np.linalg.eigh(matrices.mean(0))
    whitening = vectors / np.sqrt(np.maximum(values, 1e-6))
    return _unit_norm(whitening.T @ matrices @ whitening).reshape(len(matrices), -1)


def _unit_norm(matrices: Float[np.ndarray, "n d d"]) -> Float[np.ndarray, "n d d"]:
    norms = np.linalg.norm(matrices, axis=(1, 2), keepdims=True)
    return matrices / np.where(norms > 0, norms, 1)


def _first_alike(vectors: Float[np.ndarray, "n features"]) -> Int[np.ndarray, " n"]:
    """The first row of each row's group, by average linkage within one class.

    A cluster that holds much of a large class is more likely a kind of set than one source, so it
    does not become a group.
    """
    from scipy.cluster.hierarchy import linkage

    n = len(vectors)
    first = np.arange(n)
    if n < 3:
        return first
    centred = vectors - vectors.mean(0)
    products = centred @ centred.T
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    distances = squares[np.triu_indices(n, 1)].clip(min=0)
    near = _NEAR * np.median(distances)
    largest = min(max(_SMALL_GROUP, n // _FEWEST_GROUPS), n - 1)
    clusters = [[row] for row in range(n)]
    for left, right, distance, size in linkage(distances, "average"):
        joined = distance <= near and size <= largest
        clusters.append(clusters[int(left)] + clusters[int(right)] if joined else [])
        first[clusters[-1]] = min(clusters[-1], default=0)
    return first
