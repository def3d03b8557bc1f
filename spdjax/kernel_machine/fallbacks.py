"""Two more classifiers, for sets of frames that the main one would misjudge: short and still."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spdjax import data, linalg
from spdjax.kernel_machine.bits import Code
from spdjax.kernel_machine.embedding import Embedding, mean_frame
from spdjax.kernel_machine.kernel import USUAL_SHARPNESS, Affine, Kernel
from spdjax.kernel_machine.regression import Ridge
from spdjax.recipes import units
from spdjax.recipes.sample import Sample
from spdjax.storage import Record

# A still set has less than this fraction of the usual variance, even with compression's noise.
_STILL = 0.01


class ShortSets(Record, tag="spdjax/ShortSets"):
    """A classifier that also learns from short excerpts of the training sets.

    A set with fewer frames than those has a covariance of lower rank, which the main classifier
    would mistake for a sign of some class.
    """

    limit: Any  # a set with fewer frames is short
    kernel: Kernel  # its anchors are the excerpts
    classifier: Affine  # takes the responses to the tried sets, and then to their excerpts

    @classmethod
    def fit(
        cls, tried: Sample, embedding: Embedding, kernel: Kernel, ridge: Ridge, seed: int
    ) -> Self:
        """Extend the main classifier's `kernel` and `ridge` with an excerpt of each tried set."""
        training = tried.training
        own, first = training.own(tried.rows).tolist(), training.starts[training.process]
        excerpts = [_excerpt(training.sets[row], [seed, first + row]) for row in own or [0]]
        z = embedding.of(data.ImageSets.from_arrays(excerpts))[: len(own)]
        kernel = kernel.extended(np.concatenate(training.gather(z)))
        ridge = ridge.extended(kernel.among_anchors(), tried)
        lengths = np.concatenate(training.gather(training.sets.lengths))
        on_excerpts = kernel.replace(anchors=kernel.anchors[len(tried) :])
        return cls(2 / 3 * np.quantile(lengths, 0.05), on_excerpts, ridge.predictor(ridge.targets))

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


class Stills(Record, tag="spdjax/Stills"):
    """A classifier and content bits for one picture, learned from a frame of each training set.

    A set whose frames do not change has a covariance of zero, so only its picture can be read.
    """

    limit: Any  # a still set varies less than this, in the embedding's units
    scales: Float[Any, " d"]  # the factors that standardise a picture
    kernel: Kernel
    classifier: Affine
    content: Affine

    @classmethod
    def fit(cls, tried: Sample, embedding: Embedding, code: Code) -> Self:
        pictures = tried.collect(_middle_frames).astype(float)
        scales = units.scales(units.variance(pictures, tried.weights), pictures.dtype)
        z = ((pictures - embedding.origin) * scales).astype(embedding.projection.dtype)
        kernel = Kernel.fit(z, tried.weights, USUAL_SHARPNESS)
        ridge = Ridge.fit(kernel.among_anchors(), tried)
        limit = min(_STILL, embedding.least_variance / 4)
        return cls(limit, scales, kernel, ridge.predictor(ridge.targets), code.content(ridge))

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


def _excerpt(frames: np.ndarray, seed: list[int]) -> np.ndarray:
    """A random excerpt, of between one frame and half of them, at a random stride."""
    rng = np.random.default_rng(seed)
    count = int((len(frames) / 2 + 1) ** rng.random())
    stride = int((len(frames) // count) ** rng.random())
    return frames[rng.integers(len(frames) - (count - 1) * stride) :: stride][:count]


def _middle_frames(sets: data.ImageSets) -> Float[np.ndarray, "n d"]:
    return units.values(sets.frames[sets.offsets[:-1] + sets.lengths // 2])
