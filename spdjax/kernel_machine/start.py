"""How the kernel machine starts on frames or matrices: ridge regression on a Gaussian kernel."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from spdjax import data, devices
from spdjax.data.pooling import Pooled
from spdjax.kernel_machine import bits
from spdjax.kernel_machine.kernel import Affine, padded_size
from spdjax.kernel_machine.network import KernelNetwork
from spdjax.kernel_machine.short import ShortSets
from spdjax.kernel_machine.stills import Stills
from spdjax.kernel_machine.trials import best_trial
from spdjax.kernel_machine.whitening import candidates
from spdjax.recipes import TrainingData, duplicates
from spdjax.storage import Record

TRIAL_SETS = 1024  # choices are compared, and the content bits are fitted, on this many sets


class Settings(NamedTuple):
    """The width of the BiMap, and three fields of `KernelRecipe`."""

    width: int
    keep_mean: bool
    sharpness: float | None
    anchors: int


class Start(Record, tag="spdjax/Start"):
    """All that comes from the data in closed form. Only `layer` is then trained."""

    network: KernelNetwork  # whose classifier ends before `layer`
    anchors: Int[np.ndarray, " anchors"]  # the rows of the sets that the kernel holds
    layer: Affine  # from the components to the logits
    stiffness: Float[np.ndarray, " components"]  # the penalty on each component's weights
    gain: float  # from the scores of ridge regression to logits
    chosen: dict[str, Any]  # for the model's settings

    familiarity = None  # `fit` learns it in the usual way

    @classmethod
    def fit(
        cls,
        training: TrainingData,
        tried: Int[np.ndarray, " m"],
        others: Int[np.ndarray, " _"],
        settings: Settings,
        centres: Float[np.ndarray, "classes class_bits"],
        content_bits: int,
        seed: int,
    ) -> Self:
        """Choices are compared on the sets at `tried`, and the `others` then join them."""
        data.checked(training.sets)
        of_frames = isinstance(training.sets, data.ImageSets)
        width, keep_mean, sharpness, most_anchors = settings
        with_mean, folds = keep_mean and of_frames, duplicates.folds(training, tried)
        embeddings = candidates(training, tried, width, with_mean)
        trial = best_trial(embeddings, folds, training.weights[tried], sharpness)
        if trial.flat:
            raise ValueError("all the sets are alike, so there is nothing to learn from")

        content = bits.content(trial.components, training.labels[tried], content_bits, seed)
        short = ShortSets.fit(training, tried, trial, seed) if of_frames else None
        stills = None
        if with_mean:
            stills = Stills.fit(training, tried, folds, trial.embedding, content_bits, seed)

        z = trial.z
        if len(others):
            z = np.concatenate([z, training.collect(trial.embedding.of, others)])
        rows = np.concatenate([tried, others])
        solution = trial.extended(z, training.labels[rows], training.weights[rows])
        size = min(padded_size(len(rows)), max(most_anchors, len(rows)))
        kernel, projection, layer, stiffness = solution.padded(size)
        content = content.padded(min(padded_size(len(tried)), size))
        network = KernelNetwork(
            trial.embedding, kernel, projection, centres, content, short, stills
        )
        network, layer = jax.tree.map(lambda a: np.asarray(a, z.dtype), (network, layer))
        chosen = {
            "dims": trial.embedding.projection.shape,
            "sharpness": trial.sharpness,
            "validation_accuracy": trial.ridge.accuracy,
            "validation_groups": folds.groups,
        }
        return cls(network, rows, layer, stiffness, trial.ridge.gain, chosen)

    def inputs(self, training: TrainingData) -> Float[np.ndarray, "sets components"]:
        """What `layer` sees of this process's sets. If all are anchors, none is embedded again."""
        network = self.network
        if len(self.anchors) == len(training.labels) <= TRIAL_SETS:
            own = np.flatnonzero(training.holds(self.anchors))
            responses = network.kernel.among_anchors()[own[np.argsort(self.anchors[own])]]
            return responses @ network.classifier.weights + network.classifier.bias
        placed = jax.device_put(network)
        return data.map_pooled(
            lambda x: _inputs(placed, x), training.sets, keep_mean=network.keep_mean
        )

    def finished(self, layer: Affine) -> KernelNetwork:
        return self.network.replace(classifier=self.network.classifier.then(layer))


@devices.program
def _inputs(network: KernelNetwork, x: Pooled) -> Array:
    return network.classifier(network.kernel(network.embedding(x)))
