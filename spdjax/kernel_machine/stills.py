"""Sets whose frames do not change. Their covariance is zero, so only their picture can be read."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spdjax import data, linalg
from spdjax.kernel_machine import bits
from spdjax.kernel_machine.embedding import Embedding, mean_frame
from spdjax.kernel_machine.kernel import Affine, Kernel
from spdjax.kernel_machine.trials import FIRST_SHARPNESS, best_trial
from spdjax.recipes import units
from spdjax.recipes.folds import Folds
from spdjax.recipes.training_data import TrainingData
from spdjax.storage import Record

# A still set has less than this fraction of the usual variance, even with compression's noise.
_STILL = 0.01


class Stills(Record, tag="spdjax/Stills"):
    """A classifier and content bits for one picture, learned from a frame of each training set."""

    limit: Any  # a still set varies less than this, in the embedding's units
    scales: Float[Any, " d"]  # the factors that standardise a picture
    kernel: Kernel
    classifier: Affine
    content: Affine

    @classmethod
    def fit(
        cls,
        training: TrainingData,
        rows: Int[np.ndarray, " m"],
        folds: Folds,
        embedding: Embedding,
        content_bits: int,
        seed: int,
    ) -> Self:
        labels, weights = training.labels[rows], training.weights[rows]
        pictures = training.collect(_middle_frames, rows).astype(float)
        scales = units.scales(units.variance(pictures, weights), pictures.dtype)
        z = ((pictures - embedding.origin) * scales).astype(embedding.projection.dtype)
        trial = best_trial([(embedding, z)], folds, weights, FIRST_SHARPNESS)
        kernel, projection, layer, _ = trial.extended(z, labels, weights)
        content = bits.content(trial.components, labels, content_bits, seed)
        limit = min(_STILL, embedding.least_variance / 4)
        return cls(limit, scales, kernel, projection.then(layer), content)

    def __call__(
        self,
        x: linalg.Factored,
        embedding: Embedding,
        logits: Float[Array, "n classes"],
        content: Float[Array, "n content_bits"],
    ) -> tuple[Float[Array, "n classes"], Float[Array, "n content_bits"]]:
        """`logits` and `content`, with those of the still sets replaced."""
        picture = mean_frame(x) - embedding.origin
        variance = embedding.total_variance(x)
        # A faint set changes little, but its picture is as faint, so it does not count as still.
        contrast = jnp.sum((picture * embedding.scales) ** 2, -1)
        limit = jnp.minimum(self.limit * picture.shape[-1], _STILL * contrast)
        still = (variance <= limit)[:, None]
        responses = self.kernel(picture * self.scales)
        return (
            jnp.where(still, self.classifier(responses), logits),
            jnp.where(still, self.content(responses), content),
        )


def _middle_frames(sets: data.ImageSets) -> Float[np.ndarray, "n d"]:
    middles = sets.frames[sets.offsets[:-1] + sets.lengths // 2]
    return units.values(middles)
