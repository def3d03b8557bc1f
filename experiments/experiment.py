"""What tells one experiment from another: its sizes, its synthetic data and its split."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from spdjax import data


class Shape(NamedTuple):
    train: int
    test: int
    classes: int
    features: int
    frames: int  # in a synthetic set
    as_matrices: bool = False


class Published(NamedTuple):
    """A method's figures as they were printed."""

    accuracy: str = ""
    map: str = ""
    bytes: str = ""
    distance_seconds: str = ""


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str = ""
    shape: Shape | None = None
    url: str | None = None
    train_fraction: float | None = None  # if given, the sets are always split at random
    published: dict[str, Published] = field(default_factory=dict)


def synthesise(shape: Shape) -> data.Sets:
    """Random sets whose class shows only in a few directions of their variance."""
    rng = np.random.default_rng(0)
    rows, d = np.arange(shape.train + shape.test), shape.features
    labels = rows % shape.classes
    spread = 1 / np.arange(1, d + 1, dtype=np.float32) ** 0.5
    signatures = rng.standard_normal((shape.classes, 3, d), np.float32) * spread / 3

    def frames(label: int) -> np.ndarray:
        noise = rng.standard_normal((shape.frames, d + 3), np.float32)
        return rng.lognormal(0, 0.2) * (noise[:, 3:] * spread + noise[:, :3] @ signatures[label])

    is_train = rows < shape.train
    sets = data.ImageSets.from_arrays(
        [frames(k) for k in labels.tolist()], labels, is_train=is_train
    )
    if shape.as_matrices:
        return data.Matrices(data.covariances(sets), labels=labels, is_train=is_train)
    return sets


def resplit(sets: data.Sets, fraction: float, seed: int) -> data.Sets:
    """The sets with a random `fraction` of each class, and at least one set of it, for training."""
    rng = np.random.default_rng(seed)
    _, numbers, counts = np.unique(np.asarray(sets.labels), return_inverse=True, return_counts=True)
    place = np.empty(len(sets))
    for number, count in enumerate(counts):
        place[numbers == number] = rng.permutation(count) / count
    order = np.lexsort((rng.random(len(sets)), place))
    return replace(sets, is_train=order.argsort() < max(round(fraction * len(sets)), len(counts)))
