"""What commands read: options, models, and sets treated as a model's training data was."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spdjax import data, load
from spdjax.data.folders import AmbiguousLabels
from spdjax.progress import track
from spdjax.report import printable
from spdjax.search import Index
from spdjax.train import SetHasher

DATA_HELP = "a folder of sets, a CSV manifest, a video, or a .npy, .npz or .mat file"

_PART = 1024  # sets between two steps of a progress bar


def whole(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    return whole(text, 1)


def fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number between 0 and 1, not {text!r}")
    return float(text)


def note(message: str) -> None:
    """Tell the person at the terminal something that is not part of the result."""
    print(printable(message), file=sys.stderr)


def load_model(path: Path) -> SetHasher:
    """The model in a model file, or inside an index."""
    saved = load(path)
    model = saved.encoder if isinstance(saved, Index) else saved
    if not isinstance(model, SetHasher):
        raise ValueError(f"{path} holds no model: make one with 'spdjax train'")
    return model


def load_index(path: Path, mmap: bool) -> Index:
    index = load(path, mmap=mmap)
    if not isinstance(index, Index) or not isinstance(index.encoder, SetHasher):
        raise ValueError(f"{path} is not an index of sets: make one with 'spdjax index'")
    return index


def load_labelled(path: Path, preprocessing: data.Preprocessing | None) -> data.Sets:
    sets = load_sets([path], preprocessing, labelled=True)
    if sets.labels is None:
        raise ValueError(
            f"the sets in {path} have no labels: arrange them as class/set/frame.jpg or "
            "class/clip.mp4, list them in a CSV file with the header 'path,label', or give an "
            "array file a `labels` variable"
        )
    return sets


def load_any(paths: Sequence[Path], preprocessing: data.Preprocessing | None) -> data.Sets:
    """Sets that may lie in any tree of folders, with labels if that tree makes them clear."""
    try:
        return load_sets(paths, preprocessing, labelled=True)
    except AmbiguousLabels as error:
        sets = load_sets(paths, preprocessing, labelled=False)
        note(f"Reading without labels, because {error.args[0]}.")
        return sets


def suited(sets: data.Sets, model: SetHasher) -> data.Sets:
    """The sets, unless they are of another kind than the model was trained on."""
    name = sets.describe(0) if sets.names is None else sets.names[0]
    if sets.preprocessing.size and not (model.preprocessing and model.preprocessing.size):
        raise ValueError(
            f"{name} holds pictures, but the model was trained on features or matrices: give it "
            "a .npy, .npz or .mat file of those"
        )
    return sets


def in_parts(sets: data.Sets, title: str) -> Iterator[data.Sets]:
    """The sets a part at a time, under a progress bar if there are several parts."""
    if len(sets) <= _PART:
        yield sets
        return
    for start in track(range(0, len(sets), _PART), title, sys.stderr.isatty()):
        yield sets.take(slice(start, start + _PART))


def load_sets(
    paths: Sequence[Path], preprocessing: data.Preprocessing | None, labelled: bool
) -> data.Sets:
    sets = data.load(paths, preprocessing, labelled=labelled, progress=sys.stderr.isatty())
    names = np.asarray(sets.names).tolist()
    if isinstance(sets, data.ImageSets) and sets.lengths.max() == 1:
        raise ValueError(
            f"{names[0]} has one frame, and sets are compared by how their frames vary: give a "
            "video, or a folder of several pictures"
        )
    # Absolute names identify a set, and find its thumbnail, from any working folder.
    return replace(sets, names=np.array([os.path.abspath(name) for name in names]))  # noqa: PTH100
