"""The default recipe: every layer starts from the data, and only the classifier is then trained."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float

from spdjax import data, linalg, losses, nn
from spdjax.data.pooling import Pooled
from spdjax.storage import Record
from spdjax.train import bits
from spdjax.train.embedding import Embedding
from spdjax.train.feed import Batch, array_source
from spdjax.train.kernel import Components, Kernel, Ridge, best_ridge
from spdjax.train.loop import Plan
from spdjax.train.recipe import Recipe
from spdjax.train.share import Share

_TRIAL_SETS = 1024  # on which settings are compared
_STEPS, _LEAST_EPOCHS = 400, 20
_PENALTY_SHARE = 0.05  # of the ridge's penalty, for the cross-entropy


class Classifier(Record):
    weights: Float[Array, "inputs classes"]
    bias: Float[Array, " classes"]

    def __call__(self, x: Float[Array, "n inputs"]) -> nn.Output:
        return nn.Output(x, linalg.matmul(x, self.weights) + self.bias)


class KernelNetwork(Record):
    """Embedding, kernel, then class bits from a classifier's vote and content bits beside them."""

    embedding: Embedding
    kernel: Kernel
    classifier: Classifier
    centres: Float[Any, "classes class_bits"]
    content: Float[Any, "anchors content_bits"]

    eps = 0.0

    @property
    def width(self) -> int:
        return len(self.embedding.projection)

    @property
    def bits(self) -> int:
        return self.centres.shape[1] + self.content.shape[1]

    @property
    def keep_mean(self) -> bool:
        return self.embedding.keep_mean

    def __call__(self, x: Pooled) -> nn.Output:
        responses, logits = self.classifier(self.kernel(self.embedding(x)))
        votes = linalg.matmul(jax.nn.softmax(logits), self.centres)
        content = jnp.tanh(linalg.matmul(responses, self.content))
        return nn.Output(jnp.concatenate([votes, content], -1), logits)


class _Trial(NamedTuple):
    ridge: Ridge
    embedding: Embedding
    sharpness: float


@dataclass(frozen=True, kw_only=True)
class DefaultRecipe(Recipe):
    """One BiMap, so only the last of `dims` counts. Settings of None are chosen from the data."""

    batch_size: int = 128
    learning_rate: float = 0.02
    keep_mean: bool = True  # whether a set's mean frame may count
    anchors: int = 4096  # the most training sets that the model keeps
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
        data.checked(share.sets)
        n, classes = len(share.labels), len(share.classes)
        ridge, embedding, sharpness = self._best_trial(share, seed)
        rows = share.sample(max(self.anchors, classes), seed)
        z, labels = share.collect(embedding.of, rows), share.labels[rows]
        kernel = Kernel.fit(z, sharpness)
        components = Components.of(kernel, z)

        # The classifier trains on components scaled so that its loss is about as steep in each.
        stretch = np.sqrt(len(rows) / (components.values + ridge.penalty))
        basis = components.basis(stretch)
        layers = jax.device_put((embedding, kernel, basis))
        inputs = data.map_pooled(
            lambda x: _inputs(*layers, x), share.sets, keep_mean=embedding.keep_mean
        )
        targets = (labels[:, None] == np.arange(classes)) * ridge.gain
        shrinking = np.sqrt(components.values) * stretch / len(rows)
        weights = shrinking[:, None] * (components.vectors.T @ targets.astype(z.dtype))
        start = Classifier(weights, targets.mean(0))
        steps = math.ceil(n / self.batch_size)
        epochs = self.epochs or max(math.ceil(_STEPS / steps), _LEAST_EPOCHS)
        decay = _PENALTY_SHARE * ridge.penalty * stretch**2 / n
        rate = self.learning_rate * ridge.gain / math.sqrt(len(rows) * classes)
        class_bits = self.class_bits
        if class_bits is None:
            class_bits = bits.class_share(self.bits, classes)

        def finish(trained: Classifier) -> KernelNetwork:
            classifier = Classifier(basis @ trained.weights, trained.bias)
            centres = bits.class_centres(classes, class_bits, seed)
            content = bits.content_weights(components, labels, self.bits - class_bits, seed)
            network = KernelNetwork(embedding, kernel, classifier, centres, content)
            return jax.tree.map(lambda a: np.asarray(a, z.dtype), network)

        chosen: dict[str, Any] = {
            "dims": embedding.projection.shape,
            "epochs": epochs,
            "sharpness": sharpness,
            "class_bits": class_bits,
        }
        objective = _Objective(rate, epochs * steps, weights, decay)
        return Plan(start, objective, array_source(inputs), epochs, self.batch_size, finish, chosen)

    def _best_trial(self, share: Share, seed: int) -> _Trial:
        """Compare the weights of the mean and of the scale, and then the kernel's sharpness."""
        rows = share.sample(max(_TRIAL_SETS, 4 * len(share.classes)), seed)
        width = self.dims[-1] if self.dims else _width(len(share.labels), share.sets.features)
        with_mean = self.keep_mean and isinstance(share.sets, data.ImageSets)

        def trial(embedding: Embedding, z: np.ndarray, sharpness: float) -> tuple[_Trial, Any]:
            components = Components.of(Kernel.fit(z, sharpness), z)
            return _Trial(best_ridge(components, share.labels[rows]), embedding, sharpness), z

        trials = []
        for mean_weight in (0.0, 1.0) if with_mean else (None,):
            embedding = Embedding.fit(share, rows, width, mean_weight)
            z = share.collect(embedding.of, rows)
            scale_free = np.pad(z[:, :-1], [(0, 0), (0, 1)])
            trials.append(trial(embedding, z, self.sharpness or 0.3))
            trials.append(trial(embedding.replace(scale_weight=0.0), scale_free, trials[-1][0][2]))
        best, z = min(trials, key=lambda pair: pair[0].ridge)
        others = [trial(best.embedding, z, s)[0] for s in (0.1, 1.0, 3.0) if not self.sharpness]
        return min([best, *others], key=lambda other: other.ridge)


class _Objective(struct.PyTreeNode):
    learning_rate: float
    steps: int
    start: Float[Any, "inputs classes"]
    decay: Float[Any, " inputs"]  # towards the start

    def optimiser(self) -> optax.GradientTransformation:
        fading = optax.cosine_decay_schedule(1.0, 1)
        return optax.adam(lambda step: self.learning_rate * fading(step / self.steps))

    def loss(self, model: Classifier, out: nn.Output, batch: Batch) -> Float[Array, ""]:
        penalty = jnp.sum(self.decay[:, None] * (model.weights - self.start) ** 2) / 2
        return losses.classification(out.logits, batch.labels, batch.mask) + penalty


def _width(sets: int, features: int) -> int:
    """More sets support more directions."""
    return min(features, max(48, min(round(3 * math.sqrt(sets)), 96)))


@jax.jit
def _inputs(embedding: Embedding, kernel: Kernel, basis: Array, x: Pooled) -> Array:
    return linalg.matmul(kernel(embedding(x)), basis)
