"""Ridge regression on a kernel's components, set by how well it predicts sources it has not seen.

Leaving a group out has a closed form. With H the hat matrix and r the residuals of the fit to all
the sets, the group's errors under a fit to the others are (I − H_gg)⁻¹ r_g.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Float, Int

from spdjax.kernel_machine.kernel import Affine, Components
from spdjax.recipes.sample import Sample

_PENALTIES = 10 ** np.arange(-2.5, 1.1, 0.5)  # relative to the kernel's mean eigenvalue
_GAINS = 2 ** np.arange(0, 5.1, 0.5)  # the factors that may turn scores into logits
# The loss, summed over the sets, that a penalty ten times weaker must save. Few sets cannot tell
# the penalties apart, so they get the strongest, which is close to choosing the nearest class mean.
_PENALTY_EVIDENCE = 3.0
_TRIAL_EVIDENCE = 2.0  # the same for a trial, before it replaces an earlier one
_SMALLEST_CLASS = 0.02  # a class below this fraction of the mean size is lifted no further

Trial = TypeVar("Trial", bound=tuple[Any, ...])


class Ridge(NamedTuple):
    """A classifier of the kernel's responses: `projection`, and then `layer(targets)`."""

    components: Components
    labels: Int[np.ndarray, " anchors"]
    penalty: float
    gain: float  # from the regression's scores to logits
    balance: float  # how far the scores of small classes are lifted
    cross_entropy: float  # on the left-out groups, like `accuracy`
    accuracy: float
    cost: float  # the cross-entropy, and a charge for a weak penalty

    @classmethod
    def fit(
        cls, gram: Float[np.ndarray, "m m"], sample: Sample, balances: Sequence[float] = (0.0,)
    ) -> Self:
        """The regression with the least cost, given the kernel's responses within `sample`."""
        components, labels = Components.of(gram, sample.weights), sample.labels
        weights, sizes = sample.weights * sample.folds.scored, np.bincount(labels, sample.weights)
        ridges = []
        for penalty in _PENALTIES.tolist():
            plain = _left_out_scores(components, sample, penalty)
            charge = _PENALTY_EVIDENCE * float(np.log10(_PENALTIES[-1] / penalty)) / len(sample)
            for balance in balances:
                scores = plain * _class_scales(sizes, balance)
                accuracy = float(np.average(scores.argmax(1) == labels, weights=weights))
                own = np.take_along_axis(scores, labels[:, None], 1)
                margins = (scores - own).clip(-100, 2).astype(np.float32)
                for gain in (_GAINS * max(penalty / 2, 1)).tolist():
                    odds = np.exp(np.minimum(gain * margins, 80))
                    loss = float(np.log(odds.sum(1)) @ weights / weights.sum())
                    settings = penalty, gain, balance
                    ridges.append(cls(components, labels, *settings, loss, accuracy, loss + charge))
        return min(ridges, key=lambda ridge: ridge.cost)

    def extended(self, gram: Float[np.ndarray, "anchors anchors"], more: Sample) -> Self:
        """The regression with these settings once `more` has joined the anchors."""
        components = Components.of(gram, np.concatenate([self.components.weights, more.weights]))
        penalty = self.penalty * self.components.scale / components.scale
        labels = np.concatenate([self.labels, more.labels])
        return self._replace(components=components, labels=labels, penalty=penalty)

    def left_out_logits(self, sample: Sample) -> Float[np.ndarray, "m classes"]:
        """The logits of the sample that this was fitted on, each while its group is left out."""
        scores = _left_out_scores(self.components, sample, self.penalty)
        sizes = np.bincount(sample.labels, sample.weights)
        return scores * _class_scales(sizes, self.balance) * self.gain

    @property
    def targets(self) -> Float[np.ndarray, "anchors classes"]:
        """The logits that the anchors should get."""
        sizes = np.bincount(self.labels, self.components.weights)
        return np.diag(self.gain * _class_scales(sizes, self.balance))[self.labels]

    @property
    def stretch(self) -> Float[np.ndarray, " components"]:
        """The factors that make a loss about equally steep in every component."""
        return np.sqrt(len(self.labels) / (self.components.values + self.penalty))

    @property
    def projection(self) -> Affine:
        """The map from the kernel's responses to the stretched components."""
        return self.components.projection(self.stretch)

    def layer(self, targets: Float[np.ndarray, "anchors outputs"]) -> Affine:
        """The map from those components that comes nearest to `targets`, given the penalty."""
        components = self.components
        weighted = (np.sqrt(components.weights)[:, None] * targets).astype(components.vectors.dtype)
        shrinking = np.sqrt(components.values) * self.stretch / len(targets)
        weights = shrinking[:, None] * (components.vectors.T @ weighted)
        return Affine(weights, np.average(targets, 0, components.weights).astype(weights.dtype))

    def predictor(self, targets: Float[np.ndarray, "anchors outputs"]) -> Affine:
        """`projection` and `layer` as one map."""
        return self.projection.then(self.layer(targets))


def best(trials: Iterable[Trial]) -> Trial:
    """The best of some tuples that begin with a `Ridge`. A later one must be clearly better."""

    def better(old: Trial, new: Trial) -> Trial:
        return new if new[0].cost + _TRIAL_EVIDENCE / len(new[0].labels) < old[0].cost else old

    return reduce(better, trials)


def _class_scales(sizes: Float[np.ndarray, " classes"], balance: float) -> np.ndarray:
    """Factors that lift the scores of small classes, which ridge regression shrinks the most."""
    return (sizes / sizes.mean()).clip(min=_SMALLEST_CLASS) ** -balance


def _left_out_scores(
    components: Components, sample: Sample, penalty: float
) -> Float[np.ndarray, "m classes"]:
    """Each set's scores under the ridge regression on all the other groups.

    Leaving a group out makes its class rarer, which would always count against it if there are few
    groups. So the scores are moved back to the fractions that the classes have among all the sets.
    """
    root = np.sqrt(sample.weights)[:, None]
    kept = components.values / (components.values + np.float64(penalty))
    half = np.hstack([components.vectors * np.sqrt(kept), root / np.linalg.norm(root)])
    targets = sample.labels[:, None] == np.unique(sample.labels)
    errors = root * targets - half @ (half.T @ (root * targets))  # H is half·halfᵀ
    members = sample.weights[:, None] * targets
    left = np.tile(sizes := members.sum(0), (len(members), 1))
    for rows in sample.folds.blocks:
        left[rows] -= members[rows].sum(1, keepdims=True)
        block = half[rows]
        errors[rows] = np.linalg.solve(np.eye(rows.shape[1]) - block @ block.mT, errors[rows])
    return targets - errors / root + sizes / sizes.sum() - left / left.sum(1, keepdims=True)
