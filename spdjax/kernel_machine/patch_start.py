"""How the kernel machine starts on `PatchSets`: ridge regression on a mix of their views.

The mix is chosen by how well it predicts sources that were left out. There are fewer sets than
features, so the regression works on the products between sets, and is made a linear map at the end.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from spdjax.kernel_machine import bits
from spdjax.kernel_machine.kernel import Affine, Components
from spdjax.kernel_machine.patch_network import PatchNetwork
from spdjax.kernel_machine.trials import is_better, regression
from spdjax.kernel_machine.validation import Ridge, best_ridge, class_scales, left_out_scores
from spdjax.kernel_machine.views import CHANGE, Views
from spdjax.recipes import duplicates
from spdjax.recipes.familiarity import Familiarity
from spdjax.recipes.training_data import TrainingData
from spdjax.storage import Record

Mix = tuple[float, float, float]  # the weights of the appearance, the change and the mean tokens

_MIXES = [(1, 0, 0), (1, 0, 1), (1, 0.3, 0), (1, 1, 0), (0.3, 1, 0), (0, 1, 0)]
_BALANCE = 0.5  # see `class_scales`; it is tried if one class is twice the size of another
_STIFFNESS = 10  # holds the trained layer near its start, which predicts new sources better


class _Trial(NamedTuple):
    ridge: Ridge
    mix: Mix
    components: Components


class PatchStart(Record, tag="spdjax/PatchStart"):
    """All that comes from the data in closed form. Only `layer` is then trained."""

    views: Views
    anchors: Int[np.ndarray, " anchors"]  # rows of the training sets
    z: Float[np.ndarray, "anchors features"]  # their views
    mix: Float[np.ndarray, " features"]  # the weight of each feature's view
    projection: Affine  # from a set's products with the anchors to the components
    layer: Affine  # from those to the logits
    stiffness: Float[np.ndarray, " components"]
    gain: float
    content: Affine
    still_head: Affine
    centres: Float[np.ndarray, "classes class_bits"]
    familiarity: Familiarity
    chosen: dict[str, Any]  # for the model's settings

    @classmethod
    def fit(
        cls,
        training: TrainingData,
        tried: Int[np.ndarray, " m"],
        others: Int[np.ndarray, " _"],
        widths: tuple[int, int],
        centres: Float[np.ndarray, "classes class_bits"],
        content_bits: int,
        seed: int,
    ) -> Self:
        """Settings are compared on the sets at `tried`, and the `others` then join them."""
        views, z = Views.fit(training, tried, widths)
        if not z.any():
            raise ValueError("all the sets are alike, so there is nothing to learn from")
        grams = np.stack([z[:, span] @ z[:, span].T for span in views.spans])
        trials, folds = [], duplicates.folds(training, tried)
        sizes = np.bincount(training.labels, training.weights)
        balances = (0.0, _BALANCE) if sizes.max() >= 2 * sizes.min() else (0.0,)
        for each in _MIXES:
            gram = np.tensordot(np.array(each, "f"), grams, 1)
            components = Components.of(gram, training.weights[tried])
            trials.append(_Trial(best_ridge(components, folds, balances), each, components))
        best, still = _best(trials), _best(each for each in trials if not each.mix[CHANGE])

        rows = np.concatenate([tried, others])
        if len(others):
            z = np.concatenate([z, training.collect(views, others)])
        labels, weights = training.labels[rows], training.weights[rows]
        mix, still_mix = (views.by_column(each.mix) for each in (best, still))
        content = bits.content(best.components, labels[: len(tried)], content_bits, seed)
        content = _linear(content, z[: len(tried)], mix)

        def solved(trial: _Trial, mix: np.ndarray, more: np.ndarray) -> tuple[Affine, Affine, Any]:
            components, ridge = trial.components, trial.ridge
            if len(others):
                components = Components.of((z * mix) @ z.T, weights)
            logits = np.eye(len(centres))[labels] * ridge.gain
            logits *= class_scales(np.bincount(labels, weights), ridge.balance)
            penalty = ridge.penalty * trial.components.scale / components.scale
            solution = regression(components, penalty, np.hstack([logits, more], dtype=np.float32))
            return jax.tree.map(np.float32, solution)

        # The still head learns the other head's content bits, so that all codes can be compared.
        projection, layer, _ = solved(still, still_mix, z @ content.weights + content.bias)
        still_head = _linear(projection.then(layer), z, still_mix)
        projection, layer, stiffness = solved(best, mix, z[:, :0])

        ridge = best.ridge
        scales = class_scales(folds.sizes_left(training.weights[tried]), ridge.balance)
        left_out = left_out_scores(best.components, folds, ridge.penalty) * scales * ridge.gain
        familiarity = Familiarity.fit(training, tried, folds, "tokens", left_out)
        chosen = {
            "dims": (views.width, views.bimaps[0].shape[1]),
            "mix": dict(zip(("appearance", "change", "means"), best.mix, strict=True)),
            "balance": ridge.balance,
            "validation_accuracy": ridge.accuracy,
            "validation_groups": folds.groups,
        }
        solution = projection, layer, _STIFFNESS * stiffness, ridge.gain
        heads = content, still_head, centres.astype("f")
        return cls(views, rows, z, mix, *solution, *heads, familiarity, chosen)

    def inputs(self, training: TrainingData) -> Float[np.ndarray, "sets components"]:
        """What `layer` sees of this process's sets. The anchors' views are known already."""
        anchors = (self.z * self.mix).T
        products = np.empty((len(training.sets), len(self.z)), np.float32)
        own = training.holds(self.anchors)
        products[training.own(self.anchors)] = self.z[own] @ anchors
        rest = np.setdiff1d(np.arange(len(training.labels)), self.anchors)
        if parts := [self.views(part) @ anchors for part in training.parts(rest)]:
            products[training.own(rest)] = np.concatenate(parts)
        return products @ self.projection.weights + self.projection.bias

    def finished(self, layer: Affine) -> PatchNetwork:
        logits = _linear(self.projection.then(layer), self.z, self.mix)
        weights = np.hstack([logits.weights, self.content.weights])
        head = Affine(weights, np.hstack([logits.bias, self.content.bias]))
        return PatchNetwork(self.views, head, self.still_head, self.centres)


def _best(trials: Iterable[_Trial]) -> _Trial:
    def better(old: _Trial, new: _Trial) -> _Trial:
        return new if is_better(new.ridge, old.ridge, len(new.components.weights)) else old

    return reduce(better, trials)


def _linear(of_products: Affine, z: Float[np.ndarray, "anchors features"], mix: Any) -> Affine:
    """Turn a map of a set's products with the anchors `z` into a map of its own views."""
    weights = mix[:, None] * (z.T @ np.float32(of_products.weights))
    return Affine(weights, np.float32(of_products.bias))
