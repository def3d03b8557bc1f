"""Collections of sets, their readers, and their pooling into SPD matrices.

Start at `loading`, which works in two stages. First `finding` lists the sets at some paths, with
their labels. Then `reading` gives their frames, or `extracting` passes them through a pretrained
network. The files themselves are opened by `video`, `pictures` and `arrays`. The results are the
collections in `sets` and `patch_sets`, which `pooling` turns into batches of matrices.
"""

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
