"""Read sets as a model's training data was read."""

from pathlib import Path
from typing import Any

import numpy as np

from spdjax.data.loading import load
from spdjax.data.preprocessing import Preprocessing
from spdjax.data.sets import ImageSets, Sets
from spdjax.data.sources import Note, is_array_file
from spdjax.features import Extractor


def load_as(
    preprocessing: Preprocessing | Extractor | None,
    width: int | None,
    path: Any,
    labelled: bool | None = None,
    **options: Any,
) -> Any:
    """Load sets for a model with this `preprocessing` and `width`, and refuse any that do not fit.

    By default, the sets have labels if their folders are clear about them.
    """
    options["labelled"] = labelled
    if isinstance(preprocessing, Extractor):
        return load(path, preprocessing, **options)
    settings = preprocessing or Preprocessing()
    sets = load(path, settings.replace(frames_axis=settings.frames_axis or "first"), **options)
    if width is None:
        return sets
    first = Path(np.asarray(sets.names)[0])
    decoded = sets.preprocessing.size and first.exists() and not is_array_file(first)
    if decoded and not settings.size:
        raise ValueError(
            f"{first} holds pictures, but the model was trained on features or matrices: give it "
            "a .npy, .npz or .mat file of those"
        )
    if sets.features != width:
        raise ValueError(
            f"{first} has {sets.features} features a frame, but the model was trained on {width}"
        )
    return sets


def check_lengths(sets: Sets, note: Note | None, refuse: bool = True) -> None:
    """Point out sets of a single frame. If all are like that and `refuse` is set, refuse them."""
    if not isinstance(sets, ImageSets):
        return
    singles, step = np.asarray(sets.names)[sets.lengths == 1], sets.preprocessing.step
    if not len(singles):
        return
    cause = (
        f"{singles[0]} has one frame{f' at --step {step}' * (step > 1)}, and sets are compared by "
        "how their frames vary"
    )
    if refuse and len(singles) == len(sets):
        raise ValueError(f"{cause}: give a longer video, or a folder of several pictures")
    if note:
        note(f"{cause}. Expect poor results for such sets: {len(singles):,} of {len(sets):,}.")
