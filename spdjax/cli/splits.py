"""Which sets are for training and which for testing, and a model's memory of that."""

import numpy as np

from spdjax import data
from spdjax.data.identity import digests
from spdjax.train import SetHasher

_TRAINED_ON = "trained_on"  # in a model's settings


def training_mask(sets: data.Sets, holdout: float | None) -> np.ndarray:
    """The data's own split, or else all but a `holdout` share of each class."""
    is_train = np.ones(len(sets), bool) if sets.is_train is None else sets.is_train.copy()
    if holdout is not None:
        if not is_train.all():
            raise ValueError("these sets come with a train/test split: leave out --holdout")
        order = np.random.default_rng(0).permutation(len(sets))
        labels = np.asarray(sets.labels)[order]
        for label in np.unique(labels):
            rows = order[labels == label]
            is_train[rows[: min(max(round(holdout * len(rows)), 1), len(rows) - 1)]] = False
        if is_train.all():
            raise ValueError("no class has a second set to hold out: leave out --holdout")
    return is_train


def remembering(model: SetHasher, sets: data.Sets) -> SetHasher:
    """The model, with a digest of each set that it was trained on."""
    return model.replace(settings=model.settings | {_TRAINED_ON: digests(sets)})


def seen_by(model: SetHasher, sets: data.Sets) -> np.ndarray | None:
    """Which sets the model was trained on, under any name. None if it has no memory of that."""
    known = model.settings.get(_TRAINED_ON)
    return None if known is None else np.isin(digests(sets), known)
