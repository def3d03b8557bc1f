"""The default recipe: every layer starts from the data, and only the classifier is then trained."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float

from spdjax import data, devices, linalg, losses, nn
from spdjax.data.pooling import Pooled
from spdjax.storage import Record
from spdjax.train import bits
from spdjax.train.embedding import Embedding
from spdjax.train.feed import Batch, array_source
from spdjax.train.kernel import Affine, Kernel
from spdjax.train.loop import Plan
from spdjax.train.recipe import Recipe
from spdjax.train.share import Share
from spdjax.train.short import ShortSets
from spdjax.train.trials import best_trial
from spdjax.train.validation import Folds

_TRIAL_SETS = 1024  # on which settings are compared, and the content bits are fitted
_STEPS, _LEAST_EPOCHS = 400, 20
_PENALTY_SHARE = 0.05  # of the ridge's penalty, for the cross-entropy


class KernelNetwork(Record, tag="spdjax/KernelNetwork"):
    """Embedding, kernel, then class bits from a classifier's vote and content bits beside them."""

    embedding: Embedding
    kernel: Kernel
    classifier: Affine
    centres: Float[Any, "classes class_bits"]
    content: Affine  # of the responses to the first anchors
    short: ShortSets | None

    eps = 0.0

    @property
    def width(self) -> int:
        return len(self.embedding.projection)

    @property
    def bits(self) -> int:
        return self.centres.shape[1] + len(self.content.bias)

    @property
    def keep_mean(self) -> bool:
        return self.embedding.keep_mean

    def __call__(self, x: Pooled) -> nn.Output:
        z = self.embedding(x)
        responses = self.kernel(z)
        logits = self.classifier(responses)
        if self.short is not None and isinstance(x, linalg.Factored):
            logits = self.short(x, z, responses, logits)
        votes = linalg.matmul(jax.nn.softmax(logits), self.centres)
        content = jnp.tanh(self.content(responses[:, : len(self.content.weights)]))
        return nn.Output(jnp.concatenate([votes, content], -1), logits)


@dataclass(frozen=True, kw_only=True)
class DefaultRecipe(Recipe):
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

    def plan(self, share: Share, seed: int, start: "Start | None" = None) -> Plan:
        start = start or self._start(share, seed)
        network, n = jax.device_put(start.network), len(share.labels)
        inputs = data.map_pooled(
            lambda x: _inputs(network, x), share.sets, keep_mean=network.keep_mean
        )
        steps = math.ceil(n / self.batch_size)
        epochs = self.epochs or max(math.ceil(_STEPS / steps), _LEAST_EPOCHS)
        rate = self.learning_rate * start.gain / math.sqrt(start.layer.weights.size)
        decay = _PENALTY_SHARE * start.stiffness / n
        objective = _Objective(rate, epochs * steps, start.layer.weights, decay)

        def finish(trained: _Classifier) -> KernelNetwork:
            return start.network.replace(classifier=start.network.classifier.then(trained.layer))

        chosen = start.chosen | {
            "dims": network.embedding.projection.shape,
            "epochs": epochs,
            "class_bits": network.centres.shape[1],
        }
        model = _Classifier(start.layer)
        return Plan(model, objective, array_source(inputs), epochs, finish, chosen, start)

    def _start(self, share: Share, seed: int) -> "Start":
        sets, classes = data.checked(share.sets), len(share.classes)
        of_frames = isinstance(sets, data.ImageSets)
        width = self.dims[-1] if self.dims else _width(len(share.labels), sets.features)
        tried = share.sample(max(min(_TRIAL_SETS, self.anchors), 4 * classes), seed)
        groups = np.arange(len(tried)) if share.groups is None else share.groups[tried]
        folds = Folds.of(share.labels[tried], groups)
        trial = best_trial(share, tried, folds, width, self.keep_mean and of_frames, self.sharpness)
        short = ShortSets.fit(share, tried, trial, seed) if of_frames else None

        class_bits = self.class_bits
        if class_bits is None:
            class_bits = bits.class_share(self.bits, classes)
        centres = bits.class_centres(classes, class_bits, seed)
        content = bits.content(trial.components, share.labels[tried], self.bits - class_bits, seed)

        # The anchors are the tried sets, then other sets while there is room.
        others = np.setdiff1d(share.sample(self.anchors, seed), tried)
        z = np.concatenate([trial.z, share.collect(trial.embedding.of, others)])
        rows = np.concatenate([tried, others])
        kernel, projection, layer, stiffness = trial.extended(
            z, share.labels[rows], share.weights[rows]
        )
        network = KernelNetwork(trial.embedding, kernel, projection, centres, content, short)
        network, layer = jax.tree.map(lambda a: np.asarray(a, z.dtype), (network, layer))
        chosen = {
            "sharpness": trial.sharpness,
            "validation_accuracy": trial.ridge.accuracy,
            "validation_groups": folds.count,
        }
        return Start(network, layer, stiffness, trial.ridge.gain, chosen)


class Start(Record, tag="spdjax/Start"):
    """All that comes from the data in closed form. See `trials.Solution`."""

    network: KernelNetwork  # whose classifier ends before `layer`
    layer: Affine
    stiffness: Float[np.ndarray, " components"]
    gain: float
    chosen: dict[str, Any]  # for the model's settings


class _Classifier(struct.PyTreeNode):
    layer: Affine

    def __call__(self, x: Float[Array, "n inputs"]) -> nn.Output:
        return nn.Output(x, self.layer(x))


class _Objective(struct.PyTreeNode):
    learning_rate: float
    steps: int
    start: Float[Any, "inputs classes"]
    decay: Float[Any, " inputs"]  # towards the start

    def optimiser(self) -> optax.GradientTransformation:
        fading = optax.cosine_decay_schedule(1.0, 1)
        return optax.adam(lambda step: self.learning_rate * fading(step / self.steps))

    def loss(self, model: _Classifier, out: nn.Output, batch: Batch) -> Float[Array, ""]:
        penalty = jnp.sum(self.decay[:, None] * (model.layer.weights - self.start) ** 2) / 2
        return losses.classification(out.logits, batch.labels, batch.mask) + penalty


def _width(sets: int, features: int) -> int:
    """More sets support more directions."""
    return min(features, max(48, min(round(3 * math.sqrt(sets)), 96)))


@devices.program
def _inputs(network: KernelNetwork, x: Pooled) -> Array:
    return network.classifier(network.kernel(network.embedding(x)))
