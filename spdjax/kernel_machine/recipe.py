"""The kernel machine's recipe: fit every layer in closed form, and then train the classifier."""

import math
from dataclasses import dataclass

import numpy as np

from spdjax import data, devices, losses
from spdjax.kernel_machine import bits, descent
from spdjax.kernel_machine.kernel import pad, padded_size
from spdjax.kernel_machine.patch_start import PatchStart
from spdjax.kernel_machine.start import TRIAL_SETS, Settings, Start
from spdjax.kernel_machine.views import WIDTHS
from spdjax.recipes import Plan, Recipe, TrainingData, array_inputs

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

    def start(self, training: TrainingData, seed: int) -> Start | PatchStart:
        """Fit every layer in closed form."""
        classes, features = len(training.classes), training.sets.features
        tried, others = self._anchors(training, seed)
        centres = losses.class_centres(classes, self._class_bits(training), seed)
        content_bits = self.bits - centres.shape[1]
        if isinstance(training.sets, data.PatchSets):
            if self.sharpness is not None:
                raise ValueError("on a network's features the kernel is linear: omit sharpness")
            widths = (self.dims[-1], self.dims[-1]) if self.dims else WIDTHS
            return PatchStart.fit(training, tried, others, widths, centres, content_bits, seed)
        width = self.dims[-1] if self.dims else _width(len(training.labels), features)
        settings = Settings(width, self.keep_mean, self.sharpness, self.anchors)
        return Start.fit(training, tried, others, settings, centres, content_bits, seed)

    def plan(self, training: TrainingData, seed: int, start: Start | PatchStart) -> Plan:
        """Train the classifier's last layer, with a penalty for leaving its start."""
        n, classes = len(training.labels), len(training.classes)
        inputs = start.inputs(training)
        steps = math.ceil(n / self.batch_size)
        epochs = self.epochs or max(math.ceil(_STEPS / steps), _LEAST_EPOCHS)
        rate = self.learning_rate * start.gain / math.sqrt(len(start.anchors) * classes)
        decay = _PENALTY_FRACTION * start.stiffness / n
        small = training.mesh is None and max(n, start.layer.weights.size) <= _SMALL
        return Plan(
            descent.Classifier(start.layer),
            descent.Objective(rate, epochs * steps, start.layer.weights, decay),
            array_inputs(pad(inputs, padded_size(len(inputs)))),
            epochs,
            finish=lambda trained: start.finished(trained.layer),
            chosen=start.chosen | {"epochs": epochs, "class_bits": self._class_bits(training)},
            familiarity=start.familiarity,
            steps_on_host=descent.steps_on_host if small and devices.on_cpu() else None,
        )

    def _class_bits(self, training: TrainingData) -> int:
        usual = bits.usual_class_bits(self.bits, len(training.classes))
        return usual if self.class_bits is None else self.class_bits

    def _anchors(self, training: TrainingData, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the anchors: those on which settings are tried, and then the others."""
        classes = len(training.classes)
        tried = training.sample(max(min(TRIAL_SETS, self.anchors), 4 * classes), seed)
        sampled = training.sample(self.anchors, seed)
        if max(len(tried), len(sampled)) > _MOST_ANCHORS:
            raise ValueError(
                f"the kernel machine takes at most {_MOST_ANCHORS:,} anchors, and needs 4 for each "
                f"class, but there are {classes:,} classes and anchors={self.anchors}"
            )
        return tried, np.setdiff1d(sampled, tried)


def _width(sets: int, features: int) -> int:
    """The usual width of the BiMap. More sets support more directions."""
    return min(features, max(48, min(round(3 * math.sqrt(sets)), 96)))
