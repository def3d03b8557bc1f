"""Collections of sets, their readers, and their pooling into SPD matrices."""

from spdjax.data.loading import load
from spdjax.data.patch_sets import PatchSets
from spdjax.data.pooling import checked, covariances, log_covariances, map_pooled
from spdjax.data.preprocessing import Preprocessing
from spdjax.data.sets import ImageSets, Matrices, Sets, SetsLike, as_sets

__all__ = [
    "ImageSets",
    "Matrices",
    "PatchSets",
    "Preprocessing",
    "Sets",
    "SetsLike",
    "as_sets",
    "checked",
    "covariances",
    "load",
    "log_covariances",
    "map_pooled",
]
