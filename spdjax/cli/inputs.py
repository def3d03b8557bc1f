"""Read the model that a command is given, and the sets to use it on."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spdjax import archive
from spdjax.archive.models import with_features
from spdjax.cli.notes import note
from spdjax.data.conforming import check_lengths
from spdjax.data.training import MissingLabels
from spdjax.features import Extractor
from spdjax.train import SetHasher


def load_model(options: argparse.Namespace) -> SetHasher:
    """The model in a model file or inside an index, with its weights where `--features` says."""
    model = archive.load_model(options.model)
    if not isinstance(model, SetHasher):
        raise ValueError(f"{options.model} holds no trained model: make one with 'spdjax train'")
    return model if options.features is None else with_features(model, options.features)


def load_for(model: SetHasher, paths: Sequence[Path], labelled: bool) -> Any:
    """Read sets as the model's training data was read. With `labelled`, they must have labels."""
    sets = model.read(paths, labelled=labelled, progress=sys.stderr.isatty(), note=note)
    if labelled and sets.labels is None:
        raise MissingLabels(paths[0])
    if getattr(model.network, "stills", None) is None:  # with `stills`, one picture is enough
        check_lengths(sets, note)
    # Absolute names identify a set, and find its thumbnail, from any working folder.
    return replace(sets, names=np.array([os.path.abspath(name) for name in sets.names]))  # noqa: PTH100


def weights_of(model: SetHasher) -> list[Path]:
    """The folder of the model's frame network, which no output may overwrite."""
    return [Path(model.preprocessing.name)] if isinstance(model.preprocessing, Extractor) else []
