"""A second classifier, for sets with fewer frames than the training sets.

Their covariances have a lower rank, which the main classifier would mistake for a sign of some
class. This one also learns from short excerpts of the training sets.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spdjax import data, linalg
from spdjax.kernel_machine.kernel import Affine, Kernel
from spdjax.kernel_machine.trials import Trial
from spdjax.recipes.training_data import TrainingData
from spdjax.storage import Record


class ShortSets(Record, tag="spdjax/ShortSets"):
    limit: Any  # a set with fewer frames is short
    kernel: Kernel  # its anchors are the excerpts
    classifier: Affine  # takes the responses to the tried sets, and then to their excerpts

    @classmethod
    def fit(
        cls, training: TrainingData, tried: Int[np.ndarray, " m"], trial: Trial, seed: int
    ) -> Self:
        own, first = training.own(tried).tolist(), training.starts[training.process]
        excerpts = [_excerpt(training.sets[row], [seed, first + row]) for row in own or [0]]
        z = trial.embedding.of(data.ImageSets.from_arrays(excerpts))[: len(own)]
        z = np.concatenate([trial.z, *training.gather(z)])
        twice = np.tile(tried, 2)
        kernel, projection, layer, _ = trial.extended(
            z, training.labels[twice], training.weights[twice]
        )
        lengths = np.concatenate(
            training.gather(np.array([len(frames) for frames in training.sets]))
        )
        on_excerpts = kernel.replace(anchors=kernel.anchors[len(tried) :])
        return cls(2 / 3 * np.quantile(lengths, 0.05), on_excerpts, projection.then(layer))

    def __call__(
        self,
        x: linalg.Factored,
        z: Float[Array, "n features"],
        responses: Float[Array, "n anchors"],
        logits: Float[Array, "n classes"],
    ) -> Float[Array, "n classes"]:
        """`logits`, with those of the short sets replaced."""
        frames = x.factor.any(-1).sum(-1, keepdims=True)  # rows of padding are zero
        both = jnp.concatenate([responses[:, : len(self.kernel.anchors)], self.kernel(z)], -1)
        return jnp.where(frames < self.limit, self.classifier(both), logits)


def _excerpt(frames: np.ndarray, seed: list[int]) -> np.ndarray:
    """A random excerpt, of between one frame and half of them, at a random stride."""
    rng = np.random.default_rng(seed)
    count = int((len(frames) / 2 + 1) ** rng.random())
    stride = int((len(frames) // count) ** rng.random())
    return frames[rng.integers(len(frames) - (count - 1) * stride) :: stride][:count]
