"""What commands read: models, and sets treated as a model's training data was."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spdjax import archive, data
from spdjax.cli.outputs import note
from spdjax.data.layouts import AmbiguousLabels
from spdjax.data.sources import is_array_file
from spdjax.progress import track
from spdjax.threads import slices
from spdjax.train import SetHasher

_PART = 1024  # sets between two steps of a progress bar


def load_model(path: Path) -> SetHasher:
    """The model in a model file, or inside an index."""
    model = archive.load_model(path)
    if not isinstance(model, SetHasher):
        raise ValueError(f"{path} holds no trained model: make one with 'spdjax train'")
    return model


def load_sets(
    paths: Sequence[Path], preprocessing: data.Preprocessing | None, labelled: bool | None = None
) -> data.Sets:
    """Sets that must have labels, need none, or by default have them if their folders are clear."""
    read = functools.partial(
        data.load, paths, preprocessing, progress=sys.stderr.isatty(), note=note
    )
    try:
        sets = read(labelled=labelled is not False)
    except AmbiguousLabels as error:
        if labelled:
            raise
        sets = read(labelled=False)
        note(f"Reading without labels, because {error.args[0]}.")
    if labelled and sets.labels is None:
        raise ValueError(
            f"the sets in {paths[0]} have no labels: arrange them as class/set/frame.jpg or "
            "class/clip.mp4, list them in a CSV file with the header 'path,label', or give an "
            "array file a `labels` variable"
        )
    if isinstance(sets, data.ImageSets):
        _check_lengths(sets)
    # Absolute names identify a set, and find its thumbnail, from any working folder.
    names = [os.path.abspath(name) for name in np.asarray(sets.names)]  # noqa: PTH100
    return replace(sets, names=np.array(names))


def load_for(model: SetHasher, paths: Sequence[Path], labelled: bool | None = None) -> data.Sets:
    """Sets that are treated as the model's training data was, and are of its kind."""
    settings = model.preprocessing or data.Preprocessing()
    sets = load_sets(paths, settings.replace(frames_axis=settings.frames_axis or "first"), labelled)
    first = Path(np.asarray(sets.names)[0])
    decoded = sets.preprocessing.size and first.exists() and not is_array_file(first)
    if decoded and not settings.size:
        raise ValueError(
            f"{first} holds pictures, but the model was trained on features or matrices: give it "
            "a .npy, .npz or .mat file of those"
        )
    if sets.features != model.network.width:
        raise ValueError(
            f"{first} has {sets.features} features a frame, but the model was trained on "
            f"{model.network.width}"
        )
    return sets


def in_parts(fn: Callable[[data.Sets], np.ndarray], sets: data.Sets, title: str) -> np.ndarray:
    """`fn` of the sets, under a progress bar if they are many."""
    if len(sets) <= _PART:
        return fn(sets)
    parts = track(slices(len(sets), _PART), title, sys.stderr.isatty())
    return np.concatenate([fn(sets.take(part)) for part in parts])


def _check_lengths(sets: data.ImageSets) -> None:
    """Refuse sets that all have one frame. A few among others do not stop a long job."""
    singles, step = np.asarray(sets.names)[sets.lengths == 1], sets.preprocessing.step
    if not len(singles):
        return
    cause = (
        f"{singles[0]} has one frame{f' at --step {step}' * (step > 1)}, and sets are compared by "
        "how their frames vary"
    )
    if len(singles) == len(sets):
        raise ValueError(f"{cause}: give a longer video, or a folder of several pictures")
    note(f"{cause}. Expect chance results for such sets: {len(singles):,} of {len(sets):,}.")
