"""Where the kernel machine's training starts: all that comes from the data in closed form."""

from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from spdjax.kernel_machine.kernel import Affine
from spdjax.kernel_machine.regression import Ridge
from spdjax.recipes import Network, TrainingData
from spdjax.recipes.familiarity import Familiarity
from spdjax.recipes.sample import Sample
from spdjax.storage import Record


class Start(Record, tag="spdjax/Start"):
    """A network that lacks its main classifier, which is `projection` and then a trained layer."""

    network: Any  # a `KernelNetwork` or a `PatchNetwork`
    anchors: Int[np.ndarray, " anchors"]  # their rows among the training sets
    projection: Affine  # from what the network computes of a set to the kernel's components
    components: Float[np.ndarray, "anchors components"]  # those of the anchors
    layer: Affine  # from the components to the logits
    stiffness: Float[np.ndarray, " components"]  # the penalty on each component's weights
    gain: float
    chosen: dict[str, Any]  # for the model's settings
    familiarity: Familiarity | None = None

    @classmethod
    def of(
        cls, network: Any, projection: Affine, ridge: Ridge, tried: Sample, others: Sample
    ) -> Self:
        """The start from a regression on the `tried` sets and then the `others`."""
        anchors = np.concatenate([tried.rows, others.rows])
        components = ridge.components.of_anchors(ridge.stretch)
        layer, stiffness = ridge.layer(ridge.targets), ridge.penalty * ridge.stretch**2
        chosen = {"validation_accuracy": ridge.accuracy, "validation_groups": tried.folds.groups}
        return cls(network, anchors, projection, components, layer, stiffness, ridge.gain, chosen)

    def inputs(self, training: TrainingData) -> Float[np.ndarray, "sets components"]:
        """The components of this process's sets."""
        inputs = np.empty((len(training.sets), len(self.anchors)), self.components.dtype)
        inputs[training.own(self.anchors)] = self.components[training.holds(self.anchors)]
        rest = Sample(training, np.setdiff1d(np.arange(len(training.labels)), self.anchors))
        for positions, sets in rest.parts():
            rows = training.own(rest.rows[positions])
            inputs[rows] = self.network.projected(sets, self.projection)
        return inputs

    def finished(self, layer: Affine) -> Network:
        """The whole network, given the trained layer. Rows of padding in that are dropped."""
        unpadded = Affine(layer.weights[: len(self.anchors)], layer.bias)
        return self.network.with_classifier(self.projection.then(unpadded))
