"""The default recipe's choice of embedding and kernel, by cross-validation on the training sets."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from spdjax.train.embedding import Embedding
from spdjax.train.kernel import Affine, Components, Kernel
from spdjax.train.share import Share
from spdjax.train.validation import Folds, Ridge, best_ridge

_FIRST_SHARPNESS, _OTHER_SHARPNESSES = 0.3, (0.1, 1.0, 3.0)


class Solution(NamedTuple):
    kernel: Kernel
    projection: Affine  # to components, scaled so that a loss is about as steep in each
    layer: Affine  # from those to logits
    stiffness: Float[np.ndarray, " components"]  # the ridge's penalty on each one's weights


class Trial(NamedTuple):
    ridge: Ridge
    embedding: Embedding
    z: Float[np.ndarray, "rows features"]
    sharpness: float
    kernel: Kernel
    components: Components

    def extended(
        self,
        z: np.ndarray,
        labels: Int[np.ndarray, " anchors"],
        weights: Float[np.ndarray, " anchors"],
    ) -> Solution:
        """Ridge regression with these settings, on the anchors `z`, of which the first are ours."""
        kernel, components = self.kernel, self.components
        if len(z) > len(self.z):
            kernel = kernel.replace(anchors=z - kernel.centre)
            components = Components.of(kernel(z), weights)
        penalty = self.ridge.penalty * self.components.scale / components.scale
        stretch = np.sqrt(len(z) / (components.values + penalty))
        targets = ((labels[:, None] == np.unique(labels)) * self.ridge.gain).astype(z.dtype)
        shrinking = np.sqrt(components.values) * stretch / len(z)
        projected = components.vectors.T @ (np.sqrt(weights, dtype=z.dtype)[:, None] * targets)
        layer = Affine(shrinking[:, None] * projected, np.average(targets, 0, weights))
        return Solution(kernel, components.projection(stretch), layer, penalty * stretch**2)


def best_trial(
    share: Share,
    rows: Int[np.ndarray, " m"],
    folds: Folds,
    width: int,
    with_mean: bool,
    sharpness: float | None,
) -> Trial:
    """Try the embedding with and without the mean and the scale, and then the sharpness."""

    def trial(embedding: Embedding, z: np.ndarray, sharpness: float) -> Trial:
        kernel = Kernel.fit(z, share.weights[rows], sharpness)
        components = Components.of(kernel(z), share.weights[rows])
        ridge = best_ridge(components, folds)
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
