"""Read labelled files for training, as `spdjax train` and `spdjax.fit` both do."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool

from spdjax.data.finding import find
from spdjax.data.groups import named_groups
from spdjax.data.loading import PIXELS, is_pixels_or_function, read
from spdjax.data.preprocessing import Preprocessing
from spdjax.data.sources import Found, Item, Note, Paths, is_stored
from spdjax.features import weights
from spdjax.storage import PathLike


class MissingLabels(ValueError):
    """The sets at a path, which is the one argument, have no labels."""

    def __str__(self) -> str:
        return (
            f"the sets in {self.args[0]} have no labels: arrange them as class/set/frame.jpg or "
            "class/clip.mp4, list them in a CSV file with the header 'path,label', or give an "
            "array file a `labels` variable"
        )


def default_features(items: Iterable[Item]) -> str:
    """The default network if any set is pictures or a video. Arrays are taken as they are."""
    return PIXELS if all(map(is_stored, items)) else weights.DEFAULT


def find_training(
    path: Paths, groups: str | None = None, labelled: bool = True, note: Note | None = None
) -> tuple[Found, Bool[np.ndarray, " all"]]:
    """All the sets at `path`, still unread, and which of them are for training.

    `groups` is a pattern that finds each set's source in its name. Without `labelled`, the caller
    has the labels, and the files give neither labels nor a split.
    """
    found = find(path, labelled, note=note)
    labels = found.labels
    is_train = np.ones(len(found.items), bool) if found.is_train is None else found.is_train
    if labelled and labels is None:
        raise MissingLabels(path)
    if labels is not None and len(classes := np.unique(labels[is_train]).tolist()) < 2:
        held = f"only {classes[0]!r}" if classes else "no training sets"
        raise ValueError(f"training needs 2 classes or more, but {path} has {held}")
    if groups is not None:
        found = found._replace(groups=named_groups(found.names, groups, path))
    return found, is_train


def read_training(
    found: Found,
    is_train: Bool[np.ndarray, " all"],
    settings: Preprocessing,
    features: PathLike | None,
    progress: bool,
    note: Note,
) -> Any:
    """The training sets. Pictures go through the default network, unless pixels are asked for."""
    if features is None and not (settings.size or settings.color or settings.equalize):
        features = default_features(found.items)
    if is_pixels_or_function(features):
        sets = read(found, settings, features, progress, note)
        return sets if is_train.all() else sets.take(is_train)
    if settings.step > 1:
        note("The step is for pixels, and is not used: a network takes frames by their times.")
    if settings.frames_axis == "last" and any(map(is_stored, found.items)):
        raise ValueError("a network reads arrays with the frames first: move them, or use pixels")
    settings = settings.replace(step=1, frames_axis=None)
    return read(found.take(is_train), settings, features, progress, note)
