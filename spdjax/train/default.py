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

_TRIAL_SETS = 1024  # on which settings are compared, and the content bits are fitted
_STEPS, _LEAST_EPOCHS = 400, 20
_PENALTY_SHARE = 0.05  # of the ridge's penalty, for the cross-entropy


class KernelNetwork(Record):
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

    def plan(self, share: Share, seed: int) -> Plan:
        sets, classes = data.checked(share.sets), len(share.classes)
        of_frames = isinstance(sets, data.ImageSets)
        width = self.dims[-1] if self.dims else _width(len(share.labels), sets.features)
        tried = share.sample(max(min(_TRIAL_SETS, self.anchors), 4 * classes), seed)
        trial = best_trial(share, tried, width, self.keep_mean and of_frames, self.sharpness)
        embedding = trial.embedding

        # The anchors are the tried sets, then other sets while there is room.
        others = np.setdiff1d(share.sample(self.anchors, seed), tried)
        z = np.concatenate([trial.z, share.collect(embedding.of, others)])
        labels = share.labels[np.concatenate([tried, others])]
        kernel, projection, layer, stiffness = trial.extended(z, labels)
        layers = jax.device_put((embedding, kernel, projection))
        inputs = data.map_pooled(lambda x: _inputs(*layers, x), sets, keep_mean=embedding.keep_mean)

        steps = math.ceil(len(share.labels) / self.batch_size)
        epochs = self.epochs or max(math.ceil(_STEPS / steps), _LEAST_EPOCHS)
        rate = self.learning_rate * trial.ridge.gain / math.sqrt(len(z) * classes)
        decay = _PENALTY_SHARE * stiffness / len(share.labels)
        objective = _Objective(rate, epochs * steps, layer.weights, decay)

        short = ShortSets.fit(share, tried, trial, seed) if of_frames else None
        class_bits = self.class_bits
        if class_bits is None:
            class_bits = bits.class_share(self.bits, classes)
        centres = bits.class_centres(classes, class_bits, seed)
        content = bits.content(trial.components, labels[: len(tried)], self.bits - class_bits, seed)

        def finish(trained: _Classifier) -> KernelNetwork:
            classifier = projection.then(trained.layer)
            network = KernelNetwork(embedding, kernel, classifier, centres, content, short)
            return jax.tree.map(lambda a: np.asarray(a, trial.z.dtype), network)

        chosen = {
            "dims": embedding.projection.shape,
            "epochs": epochs,
            "sharpness": trial.sharpness,
            "class_bits": class_bits,
        }
        return Plan(_Classifier(layer), objective, array_source(inputs), epochs, finish, chosen)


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
def _inputs(embedding: Embedding, kernel: Kernel, projection: Affine, x: Pooled) -> Array:
    return projection(kernel(embedding(x)))
