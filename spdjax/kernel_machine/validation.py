"""How well ridge regression predicts sets from sources that it has not seen.

Leaving a group out has a closed form. With H the hat matrix and r the residuals of the fit to all
the sets, the group's errors under a fit to the others are (I − H_gg)⁻¹ r_g.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from spdjax.kernel_machine.kernel import Components
from spdjax.recipes.folds import Folds

_PENALTIES = 10 ** np.arange(-2.5, 1.1, 0.5)  # relative to the kernel's mean eigenvalue
_GAINS = 2 ** np.arange(0, 5.1, 0.5)  # the factors that may turn scores into logits
# The loss, summed over the sets, that a penalty ten times weaker must save. Few sets cannot tell
# the penalties apart, so they get the strongest, which is close to choosing the nearest class mean.
_EVIDENCE = 3.0
_SMALLEST_CLASS = 0.02  # a class below this fraction of the mean size is lifted no further


class Ridge(NamedTuple):
    """A setting of ridge regression on the components, and how well it predicts unseen sets."""

    cost: float  # the cross-entropy, and a charge for a weak penalty
    cross_entropy: float
    penalty: float
    gain: float
    accuracy: float
    balance: float  # see `class_scales`


def best_ridge(components: Components, folds: Folds, balances: Sequence[float] = (0.0,)) -> Ridge:
    """The settings whose predictions of left-out groups have the least loss."""
    rows, weights = np.arange(len(folds.labels)), components.weights * folds.scored
    candidates, sizes = [], folds.sizes_left(components.weights)
    for penalty in _PENALTIES.tolist():
        plain = left_out_scores(components, folds, penalty)
        charge = _EVIDENCE * float(np.log10(_PENALTIES[-1] / penalty)) / len(rows)
        for balance in balances:
            scores = plain * class_scales(sizes, balance)
            accuracy = float(np.average(scores.argmax(1) == folds.labels, weights=weights))
            margins = (scores - scores[rows, folds.labels, None]).clip(-100, 2).astype(np.float32)
            for gain in (_GAINS * max(penalty / 2, 1)).tolist():
                odds = np.exp(np.minimum(gain * margins, 80))
                loss = float(np.log(odds.sum(1)) @ weights / weights.sum())
                candidates.append(Ridge(loss + charge, loss, penalty, gain, accuracy, balance))
    return min(candidates)


def class_scales(sizes: Float[np.ndarray, "... classes"], balance: float) -> np.ndarray:
    """Factors that lift the scores of small classes, which ridge regression shrinks the most."""
    return (sizes / sizes.mean()).clip(min=_SMALLEST_CLASS) ** -balance


def left_out_scores(
    components: Components, folds: Folds, penalty: float
) -> Float[np.ndarray, "n classes"]:
    """Each set's scores under the ridge regression on all the other groups."""
    root = np.sqrt(components.weights)[:, None]
    kept = components.values / (components.values + np.float64(penalty))
    half = np.hstack(
        [components.vectors * np.sqrt(kept), root / np.linalg.norm(root)]
    )  # H = half·halfᵀ
    targets = folds.labels[:, None] == np.unique(folds.labels)
    errors = root * targets - half @ (half.T @ (root * targets))
    for rows in folds.blocks:
        block = half[rows]
        errors[rows] = np.linalg.solve(np.eye(rows.shape[1]) - block @ block.mT, errors[rows])
    return targets - errors / root
