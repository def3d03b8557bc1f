"""The kernel machine's recipe: fit every layer in closed form, and then train the classifier."""

import math
from dataclasses import dataclass

import numpy as np

from spdjax import data, devices, losses
from spdjax.kernel_machine import descent, network, patch_network
from spdjax.kernel_machine.bits import Code, usual_class_bits
from spdjax.kernel_machine.kernel import padded
from spdjax.kernel_machine.start import Start
from spdjax.kernel_machine.views import WIDTHS
from spdjax.recipes import Plan, Recipe, TrainingData, array_inputs
from spdjax.recipes.sample import Sample

_TRIAL_SETS = 1024  # choices are compared, and the content bits are fitted, on this many sets
_STEPS, _LEAST_EPOCHS = 400, 20  # training lasts until it has had both
_MOST_ANCHORS = 16_384  # their eigenproblem takes several GB, and many minutes
_SMALL = 4096  # with at most this many sets and weights, NumPy takes a step as quickly as XLA
_PENALTY_FRACTION = 0.3  # the cross-entropy gets this much of the ridge regression's penalty


@dataclass(frozen=True, kw_only=True)
class KernelRecipe(Recipe):
    """The kernel machine on SPD features, which is the default. Settings of None follow the data.

    Attributes:
        dims: There is one BiMap, and its width is the last of these.
        keep_mean: Whether a set's mean frame may count.
        anchors: About the most training sets that the kernel compares a query with.
        sharpness: How quickly the Gaussian kernel falls with distance. Near 0 it is linear.
        class_bits: How many of the bits name the class. The others describe the set's content.
    """

    batch_size: int = 128
    learning_rate: float = 0.02
    keep_mean: bool = True
    anchors: int = 4096
    sharpness: float | None = None
    class_bits: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("anchors")
        if self.sharpness is not None and not 0 < self.sharpness < math.inf:
            raise ValueError(f"sharpness must be above 0, not {self.sharpness}")
        if self.class_bits not in (None, *range(self.bits + 1)):
            raise ValueError(f"class_bits must be from 0 to {self.bits}, not {self.class_bits}")

    @property
    def name(self) -> str:
        return "kernel"

    def start(self, training: TrainingData, seed: int) -> Start:
        """Fit every layer in closed form."""
        classes = len(training.classes)
        tried, others = self._anchors(training, seed)
        usual = usual_class_bits(self.bits, classes)
        class_bits = usual if self.class_bits is None else self.class_bits
        code = Code(losses.class_centres(classes, class_bits, seed), self.bits - class_bits, seed)
        if isinstance(training.sets, data.PatchSets):
            if self.sharpness is not None:
                raise ValueError("on a network's features the kernel is linear: omit sharpness")
            widths = (self.dims[-1], self.dims[-1]) if self.dims else WIDTHS
            return patch_network.start(tried, others, code, widths)
        width = self.dims[-1] if self.dims else _width(len(training.labels), training.sets.features)
        return network.start(tried, others, code, width, self.keep_mean, self.sharpness)

    def plan(self, training: TrainingData, seed: int, start: Start) -> Plan:
        """Train the classifier's last layer, with a penalty for leaving its start."""
        n, layer = len(training.labels), start.layer.padded()
        steps = math.ceil(n / self.batch_size)
        epochs = self.epochs or max(math.ceil(_STEPS / steps), _LEAST_EPOCHS)
        rate = self.learning_rate * start.gain / math.sqrt(start.layer.weights.size)
        decay = padded(_PENALTY_FRACTION * start.stiffness / n)
        small = training.mesh is None and max(n, layer.weights.size) <= _SMALL
        return Plan(
            descent.Classifier(layer),
            descent.Objective(rate, epochs * steps, layer.weights, decay),
            array_inputs(padded(start.inputs(training), axes=2)),
            epochs,
            lambda trained: start.finished(trained.layer),
            start.chosen | {"epochs": epochs, "class_bits": start.network.centres.shape[1]},
            start.familiarity,
            descent.steps_on_host if small and devices.on_cpu() else None,
        )

    def _anchors(self, training: TrainingData, seed: int) -> tuple[Sample, Sample]:
        """The anchors: those on which settings are tried, and then the others."""
        classes = len(training.classes)
        tried = training.sample(max(min(_TRIAL_SETS, self.anchors), 4 * classes), seed)
        sampled = training.sample(self.anchors, seed)
        if max(len(tried), len(sampled)) > _MOST_ANCHORS:
            raise ValueError(
                f"the kernel machine takes at most {_MOST_ANCHORS:,} anchors, and needs 4 for each "
                f"class, but there are {classes:,} classes and anchors={self.anchors}"
            )
        return Sample(training, tried), Sample(training, np.setdiff1d(sampled, tried))


def _width(sets: int, features: int) -> int:
    """The usual width of the BiMap. More sets support more directions."""
    return min(features, max(48, min(round(3 * math.sqrt(sets)), 96)))
