"""The kernel machine for frames and matrices, whose kernel is Gaussian."""

import math
from itertools import chain
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spdjax import data, devices, linalg, nn
from spdjax.data.pooling import Pooled
from spdjax.kernel_machine.bits import Code
from spdjax.kernel_machine.embedding import Embedding
from spdjax.kernel_machine.fallbacks import ShortSets, Stills
from spdjax.kernel_machine.kernel import USUAL_SHARPNESS, Affine, Kernel, padded
from spdjax.kernel_machine.regression import Ridge, best
from spdjax.kernel_machine.start import Start
from spdjax.kernel_machine.whitening import candidates
from spdjax.recipes import Network
from spdjax.recipes.sample import Sample

_OTHER_SHARPNESSES = (0.1, 1.0, 3.0)


class KernelNetwork(Network, tag="spdjax/KernelNetwork"):
    """Embeds a set, and compares it with the anchors. Both halves of its code follow from that.

    The class bits are the classes' `centres`, averaged by the classifier's probabilities. The
    content bits are a linear map of the responses to the first anchors.
    """

    embedding: Embedding
    kernel: Kernel
    classifier: Affine
    centres: Float[Any, "classes class_bits"]
    content: Affine
    short: ShortSets | None
    stills: Stills | None = None

    @property
    def width(self) -> int:
        return len(self.embedding.projection)

    @property
    def bits(self) -> int:
        return self.centres.shape[1] + len(self.content.bias)

    @property
    def keep_mean(self) -> bool:
        return self.embedding.keep_mean

    @property
    def reads_pictures(self) -> bool:
        return self.stills is not None or bool(self.embedding.mean_weight)

    def __call__(self, x: Pooled) -> nn.Output:
        z = self.embedding(x)
        responses = self.kernel(z)
        logits = self.classifier(responses)
        if self.short is not None and isinstance(x, linalg.Factored):
            logits = self.short(x, z, responses, logits)
        content = self.content(responses[:, : len(self.content.weights)])
        if self.stills is not None and isinstance(x, linalg.Factored):
            logits, content = self.stills(x, self.embedding, logits, content)
        votes = linalg.matmul(jax.nn.softmax(logits), self.centres)
        return nn.Output(jnp.concatenate([votes, jnp.tanh(content)], -1), logits)

    def projected(self, sets: data.Sets, projection: Affine) -> Float[np.ndarray, "n outputs"]:
        """A map of each set's responses to the anchors."""
        layers = jax.device_put((self.embedding, self.kernel, projection))
        return data.map_pooled(lambda x: _projected(*layers, x), sets, keep_mean=self.keep_mean)

    def with_classifier(self, classifier: Affine) -> Self:
        return self.replace(classifier=classifier)


@devices.program
def _projected(embedding: Embedding, kernel: Kernel, projection: Affine, x: Pooled) -> Array:
    return projection(kernel(embedding(x)))


def start(
    tried: Sample, others: Sample, code: Code, width: int, keep_mean: bool, sharpness: float | None
) -> Start:
    """Choices are compared on the `tried` sets, and the `others` then join them as anchors."""
    of_frames = isinstance(data.checked(tried.training.sets), data.ImageSets)
    with_mean = keep_mean and of_frames
    ridge, kernel, embedding, _, sharpness = _best_trial(tried, width, with_mean, sharpness)
    if kernel.flat:
        raise ValueError("all the sets are alike, so there is nothing to learn from")
    content = code.content(ridge).padded()
    short = ShortSets.fit(tried, embedding, kernel, ridge, code.seed) if of_frames else None
    stills = Stills.fit(tried, embedding, code) if with_mean else None
    if len(others):
        kernel = kernel.extended(others.collect(embedding.of))
        ridge = ridge.extended(kernel.among_anchors(), others)
    kernel, unset = kernel.replace(anchors=padded(kernel.anchors)), Affine(None, None)
    network = KernelNetwork(embedding, kernel, unset, code.centres, content, short, stills)
    network = jax.tree.map(lambda a: np.asarray(a, kernel.anchors.dtype), network)
    found = Start.of(network, ridge.projection.padded(), ridge, tried, others)
    chosen = {"dims": embedding.projection.shape, "sharpness": sharpness}
    return found.replace(chosen=chosen | found.chosen)


class _Trial(NamedTuple):
    ridge: Ridge
    kernel: Kernel
    embedding: Embedding
    z: Float[np.ndarray, "m features"]
    sharpness: float


def _best_trial(tried: Sample, width: int, with_mean: bool, sharpness: float | None) -> _Trial:
    """Choose the embedding, and then the sharpness unless it is given."""

    def trial(embedding: Embedding, z: np.ndarray, sharpness: float) -> _Trial:
        kernel = Kernel.fit(z, tried.weights, sharpness)
        ridge = Ridge.fit(kernel.among_anchors(), tried)
        ridge = ridge._replace(cost=math.inf) if kernel.flat else ridge
        return _Trial(ridge, kernel, embedding, z, sharpness)

    embeddings = candidates(tried, width, with_mean)
    first = best(trial(*each, sharpness or USUAL_SHARPNESS) for each in embeddings)
    others = () if sharpness else _OTHER_SHARPNESSES
    return best(chain([first], (trial(first.embedding, first.z, other) for other in others)))
