"""The default recipe's choice of embedding and kernel, by leave-one-out on the training sets."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from spdjax.train.embedding import Embedding
from spdjax.train.kernel import Components, Kernel, Ridge, best_ridge
from spdjax.train.share import Share

_FIRST_SHARPNESS, _OTHER_SHARPNESSES = 0.3, (0.1, 1.0, 3.0)


class Trial(NamedTuple):
    ridge: Ridge
    embedding: Embedding
    z: Float[np.ndarray, "rows features"]
    sharpness: float
    kernel: Kernel
    components: Components


def best_trial(
    share: Share, rows: Int[np.ndarray, " m"], width: int, with_mean: bool, sharpness: float | None
) -> Trial:
    """Try the embedding with and without the mean and the scale, and then the sharpness."""

    def trial(embedding: Embedding, z: np.ndarray, sharpness: float) -> Trial:
        kernel = Kernel.fit(z, sharpness)
        components = Components.of(kernel(z))
        ridge = best_ridge(components, share.labels[rows])
        return Trial(ridge, embedding, z, sharpness, kernel, components)

    trials: list[Trial] = []
    first = sharpness or _FIRST_SHARPNESS
    for mean_weight in (0.0, 1.0) if with_mean else (None,):
        embedding = Embedding.fit(share, rows, width, mean_weight)
        z = share.collect(embedding.of, rows)
        scale_free = embedding.replace(scale_weight=0.0), np.pad(z[:, :-1], [(0, 0), (0, 1)])
        trials = [_best([*trials, trial(embedding, z, first), trial(*scale_free, first)])]
    others = () if sharpness else _OTHER_SHARPNESSES
    return _best(trials + [trial(trials[0].embedding, trials[0].z, other) for other in others])


def _best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.ridge.cross_entropy)
