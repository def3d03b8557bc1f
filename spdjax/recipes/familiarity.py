"""Whether a set is like those that a model was trained on.

A set's look is a short vector. Its novelty is the part of that vector that the training sets' looks
do not explain, which is a Gaussian process's predictive variance. A weak best logit adds to it.
The limit is a novelty that few training sets pass when their own source is left out.
"""

from typing import Any, Literal, Self

import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int

from spdjax import data
from spdjax.recipes import units
from spdjax.recipes.folds import Folds
from spdjax.recipes.training_data import Share
from spdjax.storage import Record

# The direction of the mean tokens; each feature's mean and deviation; or the deviations alone.
Look = Literal["tokens", "frames", "deviations"]

_FALSE_ALARMS = 0.025  # the fraction of familiar sets that is meant to pass the limit
_NOISE = 3.0  # as a multiple of a look's mean square
_LOGIT_WEIGHT = 0.5  # beside the look, when each is scaled to unit deviation
_MOST_FEATURES = 512  # of a frame or a matrix, that its look takes in
_TINY = 1e-12


class Familiarity(Record, tag="spdjax/Familiarity"):
    look: Look = struct.field(pytree_node=False)
    centre: Float[np.ndarray, " look"]
    scales: Float[np.ndarray, " look"]
    basis: Float[np.ndarray, "look rank"]  # the squares of a look on it are the part explained
    logit_weight: float
    limit: float

    @classmethod
    def fit(
        cls,
        share: Share,
        rows: Int[np.ndarray, " m"],
        folds: Folds,
        look: Look,
        logits: Float[np.ndarray, "m classes"] | None = None,
    ) -> Self:
        """Learn from the sets at `rows`. `logits` are theirs when their sources are left out."""
        looks = share.collect(lambda sets: _looks(sets, look), rows)
        centre, spread = looks.mean(0), units.spread(looks, np.ones(len(looks)))
        if look == "tokens":  # a token's features all have the same unit
            spread[:] = spread.mean()
        scales = np.where(spread > 0, spread * len(spread), np.inf) ** -0.5
        looks = (looks - centre) * scales
        values, vectors = np.linalg.eigh(looks.T @ looks)
        values, vectors = values[-len(looks) :].clip(min=0), vectors[:, -len(looks) :]
        basis = vectors * np.sqrt(values / (values + _NOISE))

        # With a constant term for the mean, the inverse's blocks give each group's own variances.
        inverse = np.linalg.inv(looks @ looks.T + 100 * _NOISE + _NOISE * np.eye(len(looks)))
        unexplained = np.empty(len(looks))
        for groups in folds.blocks:
            blocks = np.linalg.inv(inverse[groups[:, :, None], groups[:, None]])
            unexplained[groups] = np.einsum("gii->gi", blocks) - _NOISE
        novelty, weight = np.log(unexplained.clip(min=_TINY)), 0.0
        if logits is not None:
            weight = _LOGIT_WEIGHT * novelty.std() / max(logits.max(1).std(), _TINY)
            novelty -= weight * logits.max(1)
        # Few groups cannot show the tail, so they get a wider margin.
        limit = np.quantile(novelty, 1 - _FALSE_ALARMS) + 3 * novelty.std() / folds.count
        return cls(look, centre, scales, basis.astype("f"), float(weight), float(limit))

    def is_unlike(
        self, sets: Any, logits: Float[np.ndarray, "n classes"]
    ) -> Bool[np.ndarray, " n"]:
        """Whether each set is more novel than nearly all training sets are."""
        looks = (_looks(sets, self.look) - self.centre) * self.scales
        unexplained = np.sum(looks**2, 1) - np.sum((looks @ self.basis) ** 2, 1)
        novelty = np.log(unexplained.clip(min=_TINY)) - self.logit_weight * logits.max(1)
        return novelty > self.limit


def _looks(sets: Any, look: Look) -> Float[np.ndarray, "n look"]:
    if look == "tokens":
        if not isinstance(sets, data.PatchSets):
            raise ValueError("matrices lack the mean tokens that show what is unfamiliar")
        tokens = sets.means.reshape(len(sets), 2 * sets.features).astype(float)
        return tokens / np.linalg.norm(tokens, axis=1, keepdims=True).clip(min=_TINY)
    moments = units.means_and_variances(data.as_sets(sets))
    means, variances = moments[..., :: -(-sets.features // _MOST_FEATURES)].swapaxes(0, 1)
    return np.hstack([means, np.sqrt(variances)]) if look == "frames" else np.sqrt(variances)
