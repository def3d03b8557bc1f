"""The kernel machine's choice of embedding and kernel, by cross-validation on the training sets."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from spdjax.kernel_machine.kernel import LEAST_SPREAD, Affine, Components, Kernel, pad
from spdjax.kernel_machine.validation import Ridge, best_ridge
from spdjax.recipes.folds import Folds

FIRST_SHARPNESS, _OTHER_SHARPNESSES = 0.3, (0.1, 1.0, 3.0)
_EVIDENCE = 2.0  # the loss, summed over the sets, that a trial must save to replace an earlier one


class Solution(NamedTuple):
    """A classifier that ridge regression found: the kernel, then `projection`, then `layer`."""

    kernel: Kernel
    projection: Affine  # to components, scaled so that a loss is about as steep in each
    layer: Affine  # from those to logits
    stiffness: Float[np.ndarray, " components"]  # the penalty on each component's weights

    def padded(self, count: int) -> "Solution":
        """The same classifier, with `count` anchors and components."""
        weights, bias = self.projection.padded(count).weights, self.projection.bias
        projection = Affine(pad(weights.T, count).T, pad(bias, count))
        layer, stiffness = self.layer.padded(count), pad(self.stiffness, count)
        return Solution(self.kernel.padded(count), projection, layer, stiffness)


class Trial(NamedTuple):
    """One choice of embedding and sharpness, and how well it predicted the left-out sets."""

    ridge: Ridge
    embedding: Any  # whatever made `z`
    z: Float[np.ndarray, "rows features"]
    sharpness: float
    kernel: Kernel
    components: Components

    @property
    def flat(self) -> bool:
        """Whether the embedding gives all the sets the same vector."""
        return float(np.vdot(self.kernel.anchors, self.kernel.anchors)) < LEAST_SPREAD * len(self.z)

    def extended(
        self,
        z: np.ndarray,
        labels: Int[np.ndarray, " anchors"],
        weights: Float[np.ndarray, " anchors"],
    ) -> Solution:
        """Ridge regression with these settings on the anchors `z`, which begin with our own."""
        kernel, components = self.kernel, self.components
        if len(z) > len(self.z):
            kernel = kernel.replace(anchors=z - kernel.centre)
            components = Components.of(kernel.among_anchors(), weights)
        penalty = self.ridge.penalty * self.components.scale / components.scale
        targets = ((labels[:, None] == np.unique(labels)) * self.ridge.gain).astype(z.dtype)
        return Solution(kernel, *regression(components, penalty, targets))


def regression(
    components: Components, penalty: float, targets: Float[np.ndarray, "anchors outputs"]
) -> tuple[Affine, Affine, Float[np.ndarray, " components"]]:
    """Ridge regression, as the last three fields of a `Solution`."""
    stretch = np.sqrt(len(targets) / (components.values + penalty))
    shrinking = np.sqrt(components.values) * stretch / len(targets)
    roots = np.sqrt(components.weights, dtype=targets.dtype)[:, None]
    projected = components.vectors.T @ (roots * targets)
    layer = Affine(shrinking[:, None] * projected, np.average(targets, 0, components.weights))
    return components.projection(stretch), layer, penalty * stretch**2


def is_better(new: Ridge, old: Ridge, sets: int) -> bool:
    """Whether `new` has a clearly lower cost than `old`, given the number of sets."""
    return new.cost + _EVIDENCE / sets < old.cost


def best_trial(
    embeddings: Iterable[tuple[Any, Float[np.ndarray, "rows features"]]],
    folds: Folds,
    weights: Float[np.ndarray, " rows"],
    sharpness: float | None,
) -> Trial:
    """Choose among the embeddings, each given with its vectors, and then choose the sharpness."""

    def trial(embedding: Any, z: np.ndarray, sharpness: float) -> Trial:
        kernel = Kernel.fit(z, weights, sharpness)
        components = Components.of(kernel.among_anchors(), weights)
        return Trial(best_ridge(components, folds), embedding, z, sharpness, kernel, components)

    def better(old: Trial, new: Trial) -> Trial:
        clearly = is_better(new.ridge, old.ridge, len(weights))
        return new if old.flat or (clearly and not new.flat) else old

    best = reduce(better, (trial(*each, sharpness or FIRST_SHARPNESS) for each in embeddings))
    others = () if sharpness else _OTHER_SHARPNESSES
    return reduce(better, (trial(best.embedding, best.z, other) for other in others), best)
