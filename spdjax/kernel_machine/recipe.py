"""The default recipe: every layer starts from the data, and only the classifier is then trained."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from spdjax import data, devices, losses
from spdjax.data.pooling import Pooled
from spdjax.kernel_machine import bits, descent
from spdjax.kernel_machine.kernel import Affine, pad
from spdjax.kernel_machine.network import KernelNetwork
from spdjax.kernel_machine.patch_network import PatchNetwork
from spdjax.kernel_machine.patch_start import PatchStart
from spdjax.kernel_machine.short import ShortSets
from spdjax.kernel_machine.stills import Stills
from spdjax.kernel_machine.trials import best_trial
from spdjax.kernel_machine.views import WIDTHS
from spdjax.kernel_machine.whitening import candidates
from spdjax.recipes import duplicates
from spdjax.recipes.plan import Plan, array_source
from spdjax.recipes.recipe import Recipe
from spdjax.recipes.training_data import Share
from spdjax.storage import Record

_TRIAL_SETS = 1024  # on which settings are compared, and the content bits are fitted
_STEPS, _LEAST_EPOCHS = 400, 20
_MOST_ANCHORS = 16_384  # their eigenproblem takes several GB, and many minutes
_SIZE_STEP = 64  # arrays are padded to a multiple, so that folds of like size share their programs
_SMALL = 4096  # sets, and weights, up to which NumPy takes a step about as quickly as XLA
_PENALTY_SHARE = 0.3  # of the ridge's penalty, for the cross-entropy


@dataclass(frozen=True, kw_only=True)
class KernelRecipe(Recipe):
    """One BiMap, so only the last of `dims` counts. Settings of None are chosen from the data."""

    batch_size: int = 128
    learning_rate: float = 0.02
    keep_mean: bool = True  # whether a set's mean frame may count
    anchors: int = 4096  # about the most training sets that the kernel keeps
    sharpness: float | None = None  # of the kernel: near 0 it is linear
    class_bits: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("anchors")
        if self.sharpness is not None and not 0 < self.sharpness < math.inf:
            raise ValueError(f"sharpness must be above 0, not {self.sharpness}")
        if self.class_bits not in (None, *range(self.bits + 1)):
            raise ValueError(f"class_bits must be from 0 to {self.bits}, not {self.class_bits}")

    def plan(self, share: Share, seed: int, start: "Start | PatchStart | None" = None) -> Plan:
        start, n = start or self._start(share, seed), len(share.labels)
        inputs = start.inputs(share)
        inputs = pad(inputs, _rounded(len(inputs)))
        steps = math.ceil(n / self.batch_size)
        epochs = self.epochs or max(math.ceil(_STEPS / steps), _LEAST_EPOCHS)
        rate = self.learning_rate * start.gain / math.sqrt(len(start.anchors) * len(share.classes))
        decay = _PENALTY_SHARE * start.stiffness / n
        objective = descent.Objective(rate, epochs * steps, start.layer.weights, decay)

        def finish(trained: descent.Classifier) -> KernelNetwork | PatchNetwork:
            return start.finished(trained.layer)

        chosen = start.chosen | {"epochs": epochs, "class_bits": self._class_bits(share)}
        model = descent.Classifier(start.layer)
        small = share.mesh is None and max(n, start.layer.weights.size) <= _SMALL
        on_host = descent.steps_on_host if small and devices.on_cpu() else None
        return Plan(model, objective, array_source(inputs), epochs, finish, chosen, start, on_host)

    def _class_bits(self, share: Share) -> int:
        usual = bits.class_share(self.bits, len(share.classes))
        return usual if self.class_bits is None else self.class_bits

    def _start(self, share: Share, seed: int) -> "Start | PatchStart":
        sets, classes = share.sets, len(share.classes)
        tried = share.sample(max(min(_TRIAL_SETS, self.anchors), 4 * classes), seed)
        sampled = share.sample(self.anchors, seed)
        if max(len(tried), len(sampled)) > _MOST_ANCHORS:
            raise ValueError(
                f"the default recipe takes at most {_MOST_ANCHORS:,} anchors, and needs 4 for each "
                f"class, but there are {classes:,} classes and anchors={self.anchors}"
            )
        # The anchors are the tried sets, then other sets while there is room.
        others = np.setdiff1d(sampled, tried)
        centres = losses.class_centres(classes, self._class_bits(share), seed)
        content_bits = self.bits - centres.shape[1]
        if isinstance(sets, data.PatchSets):
            if self.sharpness is not None:
                raise ValueError("on a network's features the kernel is linear: omit sharpness")
            widths = (self.dims[-1], self.dims[-1]) if self.dims else WIDTHS
            return PatchStart.fit(share, tried, others, widths, centres, content_bits, seed)

        data.checked(sets)
        of_frames = isinstance(sets, data.ImageSets)
        width = self.dims[-1] if self.dims else _width(len(share.labels), sets.features)
        with_mean, folds = self.keep_mean and of_frames, duplicates.folds(share, tried)
        embeddings = candidates(share, tried, width, with_mean)
        trial = best_trial(embeddings, folds, share.weights[tried], self.sharpness)
        if trial.flat:
            raise ValueError("all the sets are alike, so there is nothing to learn from")

        content = bits.content(trial.components, share.labels[tried], content_bits, seed)
        short = ShortSets.fit(share, tried, trial, seed) if of_frames else None
        stills = None
        if with_mean:
            stills = Stills.fit(share, tried, folds, trial.embedding, content_bits, seed)

        z = trial.z
        if len(others):
            z = np.concatenate([z, share.collect(trial.embedding.of, others)])
        rows = np.concatenate([tried, others])
        solution = trial.extended(z, share.labels[rows], share.weights[rows])
        size = min(_rounded(len(rows)), max(self.anchors, len(rows)))
        kernel, projection, layer, stiffness = solution.padded(size)
        content = content.padded(min(_rounded(len(tried)), size))
        network = KernelNetwork(
            trial.embedding, kernel, projection, centres, content, short, stills
        )
        network, layer = jax.tree.map(lambda a: np.asarray(a, z.dtype), (network, layer))
        chosen = {
            "dims": trial.embedding.projection.shape,
            "sharpness": trial.sharpness,
            "validation_accuracy": trial.ridge.accuracy,
            "validation_groups": folds.count,
        }
        return Start(network, rows, layer, stiffness, trial.ridge.gain, chosen)


class Start(Record, tag="spdjax/Start"):
    """All that comes from the data in closed form. See `trials.Solution`."""

    network: KernelNetwork  # whose classifier ends before `layer`
    anchors: Int[np.ndarray, " anchors"]  # the rows of the sets that the kernel holds
    layer: Affine
    stiffness: Float[np.ndarray, " components"]
    gain: float
    chosen: dict[str, Any]  # for the model's settings

    def inputs(self, share: Share) -> Float[np.ndarray, "sets components"]:
        """What `layer` sees of this process's sets. A few are all anchors already."""
        network = self.network
        if len(self.anchors) == len(share.labels) <= _TRIAL_SETS:
            own = np.flatnonzero(share.owners(self.anchors) == share.process)
            responses = network.kernel.among_anchors()[own[np.argsort(self.anchors[own])]]
            return responses @ network.classifier.weights + network.classifier.bias
        placed = jax.device_put(network)
        return data.map_pooled(
            lambda x: _inputs(placed, x), share.sets, keep_mean=network.keep_mean
        )

    def finished(self, layer: Affine) -> KernelNetwork:
        return self.network.replace(classifier=self.network.classifier.then(layer))


def _width(sets: int, features: int) -> int:
    """More sets support more directions."""
    return min(features, max(48, min(round(3 * math.sqrt(sets)), 96)))


def _rounded(count: int) -> int:
    return math.ceil(count / _SIZE_STEP) * _SIZE_STEP


@devices.program
def _inputs(network: KernelNetwork, x: Pooled) -> Array:
    return network.classifier(network.kernel(network.embedding(x)))
