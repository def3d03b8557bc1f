"""Whether a set is like those that a model was trained on.

A set is summed up in a short vector, its look. The set's novelty is the part of its look that the
training sets' looks do not explain, which is the predictive variance of a Gaussian process. A low
best logit adds to the novelty. A set is unfamiliar if its novelty passes a limit, which is placed
so that few training sets pass it when their own source is left out.
"""

from typing import Any, Literal, Self

import numpy as np
from flax import struct
from jaxtyping import Bool, Float

from spdjax import data
from spdjax.recipes import units
from spdjax.recipes.sample import Sample
from spdjax.recipes.training_data import TrainingData
from spdjax.storage import Record

# What a look is made of: the direction of the mean tokens, each feature's mean and standard
# deviation over the frames, or the standard deviations alone.
Look = Literal["tokens", "frames", "deviations"]

_FALSE_ALARMS = 0.025  # the fraction of familiar sets that is meant to pass the limit
_NOISE = 3.0  # the Gaussian process's noise, as a multiple of a look's mean square
_LOGIT_WEIGHT = 0.5  # relative to the look, once both have a standard deviation of 1
_MOST_FEATURES = 512  # a look takes at most this many, evenly spaced
_SAMPLE = 512  # the number of sets that `of_sample` learns from
_TINY = 1e-12


class Familiarity(Record, tag="spdjax/Familiarity"):
    """What a model remembers of its training sets, to tell which queries are unlike them."""

    look: Look = struct.field(pytree_node=False)
    centre: Float[np.ndarray, " look"]
    scales: Float[np.ndarray, " look"]
    basis: Float[np.ndarray, "look rank"]  # the squared projection on it is the explained part
    logit_weight: float
    limit: float

    @classmethod
    def fit(cls, sample: Sample, look: Look, logits: np.ndarray | None = None) -> Self:
        """Learn from some sets. `logits` are theirs when their sources are left out."""
        looks, folds = sample.collect(lambda sets: _looks(sets, look)), sample.folds
        centre, variances = looks.mean(0), units.variance(looks, np.ones(len(looks)))
        if look == "tokens":  # a token's features all have the same unit
            variances[:] = variances.mean()
        scales = np.where(variances > 0, variances * len(variances), np.inf) ** -0.5
        looks = (looks - centre) * scales
        values, vectors = np.linalg.eigh(looks.T @ looks)
        values, vectors = values[-len(looks) :].clip(min=0), vectors[:, -len(looks) :]
        basis = vectors * np.sqrt(values / (values + _NOISE))

        # The inverse's diagonal blocks give each group's variances when that group is left out.
        # The large constant term lets the process learn the mean again without the group.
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
        limit = np.quantile(novelty, 1 - _FALSE_ALARMS) + 3 * novelty.std() / folds.groups
        return cls(look, centre, scales, basis.astype("f"), float(weight), float(limit))

    @classmethod
    def of_sample(cls, training: TrainingData, keep_mean: bool, seed: int) -> Self:
        """Learn from a sample of the sets, whose mean frames count only with `keep_mean`."""
        look: Look = "frames" if keep_mean else "deviations"
        if isinstance(training.sets, data.PatchSets):
            look = "tokens"
        return cls.fit(Sample(training, training.sample(_SAMPLE, seed)), look)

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
