"""The default recipe: every layer starts from the data, and only the classifier is then trained."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float, Int

from spdjax import data, linalg, losses, nn
from spdjax.data.pooling import Pooled
from spdjax.storage import Record
from spdjax.train import bits
from spdjax.train.embedding import Embedding
from spdjax.train.feed import Batch, array_source
from spdjax.train.kernel import Affine, Components, Kernel
from spdjax.train.loop import Plan
from spdjax.train.recipe import Recipe
from spdjax.train.share import Share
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
        responses = self.kernel(self.embedding(x))
        logits = self.classifier(responses)
        votes = linalg.matmul(jax.nn.softmax(logits), self.centres)
        content = jnp.tanh(self.content(responses[:, : len(self.content.weights)]))
        return nn.Output(jnp.concatenate([votes, content], -1), logits)


@dataclass(frozen=True, kw_only=True)
class DefaultRecipe(Recipe):
    """One BiMap, so only the last of `dims` counts. Settings of None are chosen from the data."""

    batch_size: int = 128
    learning_rate: float = 0.02
    keep_mean: bool = True  # whether a set's mean frame may count
    excerpts: bool = True  # whether to learn from short parts of the sets too
    anchors: int = 4096  # about the most training sets and excerpts that the model keeps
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
        tried = share.sample(max(min(_TRIAL_SETS, self.anchors // 2), 4 * classes), seed)
        trial = best_trial(share, tried, width, self.keep_mean and of_frames, self.sharpness)
        embedding, ridge = trial.embedding, trial.ridge

        # The anchors are the tried sets, their excerpts, and other sets while there is room.
        cut = tried if self.excerpts and of_frames else tried[:0]
        excerpts = _embedded_excerpts(share, cut, embedding, seed) if len(cut) else trial.z[:0]
        others = np.setdiff1d(share.sample(max(self.anchors - len(cut), 0), seed), tried)
        more = share.collect(embedding.of, others)
        z = np.concatenate([trial.z, excerpts, more])
        kernel = trial.kernel.replace(anchors=z - trial.kernel.centre)
        components = Components.of(kernel(z))
        labels = share.labels[np.concatenate([tried, cut, others])]

        # The classifier trains on components scaled so that its loss is about as steep in each.
        penalty = ridge.penalty * trial.components.scale / components.scale
        stretch = np.sqrt(len(z) / (components.values + penalty))
        projection = components.projection(stretch)
        layers = jax.device_put((embedding, kernel, projection))
        inputs = data.map_pooled(lambda x: _inputs(*layers, x), sets, keep_mean=embedding.keep_mean)
        extra = projection(kernel(excerpts[share.owners(cut) == share.process]))
        inputs, share = np.insert(inputs, share.own(cut), extra, 0), share.repeating(cut)

        targets = ((labels[:, None] == np.arange(classes)) * ridge.gain).astype(z.dtype)
        shrinking = np.sqrt(components.values) * stretch / len(z)
        start = _Classifier(
            Affine(shrinking[:, None] * (components.vectors.T @ targets), targets.mean(0))
        )
        steps = math.ceil(len(share.labels) / self.batch_size)
        epochs = self.epochs or max(math.ceil(_STEPS / steps), _LEAST_EPOCHS)
        rate = self.learning_rate * ridge.gain / math.sqrt(len(z) * classes)
        decay = _PENALTY_SHARE * penalty * stretch**2 / len(share.labels)
        objective = _Objective(rate, epochs * steps, start.layer.weights, decay)

        class_bits = self.class_bits
        if class_bits is None:
            class_bits = bits.class_share(self.bits, classes)
        centres = bits.class_centres(classes, class_bits, seed)
        content = bits.content(trial.components, labels[: len(tried)], self.bits - class_bits, seed)

        def finish(trained: _Classifier) -> KernelNetwork:
            network = KernelNetwork(
                embedding, kernel, projection.then(trained.layer), centres, content
            )
            return jax.tree.map(lambda a: np.asarray(a, trial.z.dtype), network)

        chosen = {
            "dims": embedding.projection.shape,
            "epochs": epochs,
            "sharpness": trial.sharpness,
            "class_bits": class_bits,
        }
        return Plan(start, objective, array_source(inputs), share, epochs, finish, chosen)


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


def _embedded_excerpts(
    share: Share, rows: Int[np.ndarray, " m"], embedding: Embedding, seed: int
) -> Float[np.ndarray, "m features"]:
    """Up to a quarter of each set. Its covariance has a low rank, as a short query's has."""

    def excerpt(row: int) -> np.ndarray:
        rng = np.random.default_rng([seed, share.starts[share.process] + row])
        frames = share.sets[row]
        count = int((len(frames) / 4 + 1) ** rng.random())
        stride = int((len(frames) // count) ** rng.random())
        return frames[rng.integers(len(frames) - (count - 1) * stride) :: stride][:count]

    own = share.own(rows).tolist()
    z = embedding.of(data.ImageSets.from_arrays([excerpt(row) for row in own or [0]]))
    return np.concatenate(share.gather(z[: len(own)]))


@jax.jit
def _inputs(embedding: Embedding, kernel: Kernel, projection: Affine, x: Pooled) -> Array:
    return projection(kernel(embedding(x)))
