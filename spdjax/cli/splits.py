"""Hold sets out of training, and let a model remember which sets it was trained on."""

from typing import Any

import numpy as np
from jaxtyping import Bool

from spdjax import data
from spdjax.data import groups
from spdjax.data.identity import digests
from spdjax.data.labels import checked_groups, checked_labels
from spdjax.train import SetHasher, near_duplicates

_TRAINED_ON = "trained_on"  # the key in a model's settings


def held_out(sets: Any, fraction: float) -> Bool[np.ndarray, " n"]:
    """Choose about `fraction` of each class, without parting groups, or else near-duplicates."""
    labels, given = checked_labels(sets, None), checked_groups(sets, None)
    held = groups.held_out(labels, near_duplicates(sets) if given is None else given, fraction)
    if not held.any():
        raise ValueError(
            f"no class has a second {'set' if given is None else 'group'} to hold out: leave out "
            "--holdout"
        )
    return held


def remembering(model: SetHasher, sets: data.Sets) -> SetHasher:
    """The model, with a digest of each set that it was trained on."""
    return model.replace(settings=model.settings | {_TRAINED_ON: digests(sets)})


def seen_by(model: SetHasher, sets: data.Sets) -> np.ndarray | None:
    """Which sets the model was trained on, under any name. None if it has no memory of that."""
    known = model.settings.get(_TRAINED_ON)
    return None if known is None else np.isin(digests(sets), known)
