"""`PatchSets` as vectors, in three views: their appearance, their change, and their mean tokens.

Each matrix goes through a BiMap onto its main directions, and LogEig. Each view is then centred and
scaled to unit length. This runs on the host: it is little beside the frame network's work, and
compiles nothing.
"""

from itertools import pairwise
from typing import Self

import numpy as np
from jaxtyping import Float

from spdjax import data, linalg
from spdjax.data.patch_sets import symmetric_places
from spdjax.recipes.sample import Sample
from spdjax.storage import Record
from spdjax.threads import parallel_map

VIEWS = ("appearance", "change", "means")
APPEARANCE, CHANGE, MEANS = range(3)
WIDTHS = (192, 128)  # the two BiMaps' widths: change has fewer directions above the noise
_WHITENING = (0.25, 0.0)  # each BiMap's power: 0.5 would whiten fully, and lift the noise too
_SHIFT = 0.15  # added to the eigenvalues before the logarithm, as a fraction of their mean
_ROUNDING = 1e-3  # a centred view that is shorter than this holds only rounding


class Views(Record, tag="spdjax/Views"):
    """Called on sets, this gives the three views side by side. A still set's change is zero."""

    bimaps: list[Float[np.ndarray, "d k"]]
    centre: Float[np.ndarray, " features"]

    @classmethod
    def fit(cls, sample: Sample, widths: tuple[int, int]) -> tuple[Self, Float[np.ndarray, "m _"]]:
        """Fit the views to some sets. Also returns those sets' vectors."""
        total = sample.total(_unit_trace_sum, sample.weights)
        views = cls(list(map(_bimap, total, widths, _WHITENING)), np.zeros(0, np.float32))
        raw = sample.collect(views._uncentred)
        centres = []
        for span in views.spans:
            present = sample.weights * raw[:, span].any(1)
            centres.append(np.float32(present / (present.sum() or 1)) @ raw[:, span])
        views = views.replace(centre=np.concatenate(centres))
        return views, views._standardised(raw)

    @property
    def width(self) -> int:
        return len(self.bimaps[0])

    @property
    def spans(self) -> list[slice]:
        """The columns of each view."""
        sizes = [bimap.shape[1] * (bimap.shape[1] + 1) // 2 for bimap in self.bimaps]
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes, 2 * self.width]).tolist())]

    def by_column(self, values: tuple[float, ...]) -> Float[np.ndarray, " features"]:
        """Repeat each view's value for each of its columns."""
        return np.repeat(np.array(values, "f"), [span.stop - span.start for span in self.spans])

    def __call__(self, sets: data.PatchSets) -> Float[np.ndarray, "n features"]:
        return self._standardised(self._uncentred(sets))

    @linalg.lapack.single_threaded()
    def _uncentred(self, sets: data.PatchSets) -> Float[np.ndarray, "n features"]:
        spans, moving = self.spans, sets.moving
        z = np.zeros((len(sets), spans[-1].stop), np.float32)
        z[:, spans[MEANS]] = sets.means.reshape(len(sets), 2 * self.width)

        def fill(row: int) -> None:
            matrices = sets[row]
            for view in (APPEARANCE, CHANGE) if moving[row] else (APPEARANCE,):
                z[row, spans[view]] = _log_vector(matrices[view], self.bimaps[view])

        parallel_map(fill, range(len(sets)))
        return z

    def _standardised(self, z: Float[np.ndarray, "n features"]) -> Float[np.ndarray, "n features"]:
        """Centre each view that a set has, and scale it to unit length, in place."""
        for span in self.spans:
            view = z[:, span]
            np.subtract(view, self.centre[span], out=view, where=view.any(1, keepdims=True))
            lengths = np.linalg.norm(view, axis=1, keepdims=True)
            view /= np.where(lengths > _ROUNDING, lengths, np.inf)
        return z


def _unit_trace_sum(sets: data.PatchSets, weights: np.ndarray) -> Float[np.ndarray, "2 d d"]:
    """The weighted sum of each view's matrices, each divided by its trace."""
    total = np.zeros((2, sets.features, sets.features))
    for matrices, moving, weight in zip(sets, sets.moving, weights, strict=True):
        traces = np.trace(matrices, axis1=1, axis2=2).clip(min=1e-30)
        total += matrices * (weight * np.array([1, moving]) / traces)[:, None, None]
    return total


def _bimap(mean: Float[np.ndarray, "d d"], width: int, power: float) -> Float[np.ndarray, "d k"]:
    """The mean matrix's `width` main directions, each divided by a power of its eigenvalue."""
    values, vectors = np.linalg.eigh(mean / (mean.trace() or 1))
    scaled = vectors / values.clip(min=1e-3 / len(mean)) ** power
    return scaled[:, -width:].astype(np.float32)


def _log_vector(x: Float[np.ndarray, "d d"], bimap: np.ndarray) -> Float[np.ndarray, " features"]:
    """vech log(Y / τ + shift·I), where Y = AᵀXA has the mean eigenvalue τ."""
    values, vectors = np.linalg.eigh(bimap.T @ x @ bimap)
    values = values.clip(min=0)
    logarithm = (vectors * np.log(values / (values.mean() or 1) + _SHIFT)) @ vectors.T
    logarithm.flat[:: len(values) + 1] /= np.sqrt(2)  # so that lengths are those of the matrices
    vector = np.empty(len(values) * (len(values) + 1) // 2, np.float32)
    vector[symmetric_places(len(values))] = logarithm
    return vector
