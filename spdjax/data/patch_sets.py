"""`PatchSets`: clips and photo sets as the matrices of a pretrained network's patch tokens."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from spdjax.data.sets import Matrices, _Collection
from spdjax.features import Moments
from spdjax.linalg.pooling import RIDGE

# A set is still if the trace of its change is less than this times that of its appearance. Heavy
# compression of a still picture gives up to 0.11, and nearly all real clips give over 0.25.
_STILL = 0.12


class PatchSet(NamedTuple):
    """One set's entry in each array of `PatchSets`."""

    triangles: Float[np.ndarray, "2 d*(d+1)/2"]
    means: Float[np.ndarray, "2 d"]
    lengths: int
    timed: bool
    digests: int

    @classmethod
    def of(
        cls, moments: Moments, summary: Float[np.ndarray, " d"], timed: bool = True, digest: int = 0
    ) -> Self:
        """From the sums over some frames, and the mean of their class tokens."""
        upper = _upper(len(summary))
        triangles = np.array([moments.appearance.take(upper), moments.change.take(upper)], "f2")
        return cls(triangles, np.array([moments.mean, summary], "f"), moments.frames, timed, digest)


@dataclass(frozen=True, eq=False, repr=False)
class PatchSets(_Collection):
    """What `load` returns with a pretrained network. `sets[i]` is a set's two matrices (2, d, d).

    Whatever takes one matrix a set, such as the baselines, is given `matrices()`.

    Attributes:
        triangles: The upper triangles of the appearance and the change, in half precision.
        means: The mean patch token and the mean class token.
        lengths: The number of frames that were pooled. It is 0 if all are blank.
        timed: Whether the set is a clip, and not photos.
        digests: A hash of the set's files.
    """

    triangles: Float[np.ndarray, "n 2 d*(d+1)/2"]
    means: Float[np.ndarray, "n 2 d"]
    lengths: Int[np.ndarray, " n"]
    timed: Bool[np.ndarray, " n"]
    digests: UInt64[np.ndarray, " n"]

    @classmethod
    def joined(cls, sets: Iterable[PatchSet], count: int, width: int, **columns: Any) -> Self:
        """`count` sets of tokens that are `width` wide, each stored as soon as it comes."""
        arrays: tuple[np.ndarray, ...] = (
            np.empty((count, 2, len(_upper(width))), np.float16),
            np.empty((count, 2, width), np.float32),
            *(np.empty(count, dtype) for dtype in (int, bool, np.uint64)),
        )
        for row, entries in zip(range(count), sets, strict=True):
            for array, entry in zip(arrays, entries, strict=True):
                array[row] = entry
        return cls(*arrays, **columns)

    @property
    def features(self) -> int:
        """The width of a token."""
        return self.means.shape[-1]

    @property
    def moving(self) -> Bool[np.ndarray, " n"]:
        """Whether each set changes by more than noise does. One picture does not."""
        diagonal = symmetric_places(self.features).diagonal()
        appearance, change = self.triangles[..., diagonal].sum(-1, np.float32).T
        return change > _STILL * appearance

    def matrices(self, view: Literal["appearance", "change"] | None = None) -> Matrices:
        """One SPD matrix a set, with the usual ridge and a mean eigenvalue of about 1.

        By default it is the change of a clip that moves, and the appearance of any other set.
        """
        if view not in (None, "appearance", "change"):
            raise ValueError(f"view must be 'appearance', 'change' or None, not {view!r}")
        d, places = self.features, symmetric_places(self.features)
        change = self.timed & self.moving if view is None else np.full(len(self), view == "change")
        matrices = np.empty((len(self), d, d), np.float32)
        for matrix, triangles, which in zip(matrices, self.triangles, change, strict=True):
            matrix[:] = triangles[int(which)].astype(np.float32)[places]
            matrix *= d / (matrix.trace() or 1)
            matrix.flat[:: d + 1] += RIDGE * d
        # A model reads its queries in the default view, so only that one can be read again.
        preprocessing = None if view else self.preprocessing
        return Matrices(matrices, **self.columns, preprocessing=preprocessing)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> Float[np.ndarray, "2 d d"]:
        return self.triangles[row].astype(np.float32)[:, symmetric_places(self.features)]

    def __repr__(self) -> str:
        return f"PatchSets({len(self)} sets, tokens of {self.features})"


@functools.cache
def symmetric_places(d: int) -> Int[np.ndarray, "d d"]:
    """Where each entry of a symmetric matrix lies in its upper triangle, listed row by row."""
    places = np.zeros((d, d), np.int32)
    places.flat[_upper(d)] = np.arange(len(_upper(d)))
    return np.maximum(places, places.T)


@functools.cache
def _upper(d: int) -> Int[np.ndarray, " d*(d+1)/2"]:
    return np.ravel_multi_index(np.triu_indices(d), (d, d))
