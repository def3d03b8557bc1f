"""The two halves of a code: bits that name the class, and bits that describe the set."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from spdjax.kernel_machine.kernel import Affine
from spdjax.kernel_machine.regression import Ridge

_CONTENT_COMPONENTS = 128
_SHRINKAGE = 0.1
_ROUNDS = 50
# No direction may vary more than this times the variance within a class. If one did, the content
# bits would only name the class again.
_MOST_VARIANCE = 12


def usual_class_bits(bits: int, classes: int) -> int:
    """Half of the bits, or up to three quarters where many classes need room."""
    return min(max(math.ceil(bits / 2), 6 * int(math.log2(classes))), math.ceil(bits * 3 / 4))


class Code(NamedTuple):
    """How a code is divided. Its class bits are a vote among `centres`."""

    centres: Float[np.ndarray, "classes class_bits"]
    content_bits: int
    seed: int

    def content(self, ridge: Ridge) -> Affine:
        """The map from the kernel's responses to the values whose signs are the content bits.

        It is ITQ on the leading components, once they are whitened within the classes.
        """
        components, labels, bits = ridge.components, ridge.labels, self.content_bits
        count = min(max(_CONTENT_COMPONENTS, 2 * bits), len(labels))
        scores = components.vectors[:, :count] * np.sqrt(components.values[:count], dtype=float)
        weights = np.zeros((count, bits))
        if bits and scores.any():
            members = (labels[:, None] == np.unique(labels)) * np.sqrt(components.weights)[:, None]
            members /= np.linalg.norm(members, axis=0)
            residuals = scores - members @ (members.T @ scores)
            values, vectors = np.linalg.eigh(residuals.T @ residuals)
            floor = _SHRINKAGE * values.mean() + 1e-4 * components.values[:count].mean()
            whitening = (vectors / np.sqrt(values + floor)) @ vectors.T
            values, vectors = np.linalg.eigh(whitening @ (scores.T @ scores) @ whitening)
            whitening = whitening @ (vectors / np.sqrt(1 + values / _MOST_VARIANCE)) @ vectors.T
            weights = whitening @ _itq(scores @ whitening, bits, self.seed)
            weights /= np.std(scores @ weights)
        return components.projection(np.ones(count)).then(Affine(weights, np.zeros(bits)))


def _itq(
    x: Float[np.ndarray, "n columns"], bits: int, seed: int
) -> Float[np.ndarray, "columns bits"]:
    """ITQ's projection of centred rows. At this size, `encoders.ITQ` would mostly be compiling."""
    directions = np.linalg.eigh(x.T @ x)[1][:, ::-1][:, :bits]
    directions *= np.where(np.sum((x @ directions) ** 3, 0) < 0, -1, 1)
    scores = x @ directions
    target = np.random.default_rng(seed).normal(size=(scores.shape[1], bits))
    for _ in range(_ROUNDS):
        left, _, right = np.linalg.svd(target, full_matrices=False)
        rotation = left @ right
        target = scores.T @ np.sign(scores @ rotation)
    return directions @ rotation
