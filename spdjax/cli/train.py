"""`spdjax train`: learn a model from labelled sets."""

import argparse
from typing import Any

import numpy as np
from jaxtyping import Bool

from spdjax import data
from spdjax.cli.notes import note
from spdjax.cli.outputs import Output, Result, counted
from spdjax.data import groups
from spdjax.data.conforming import check_lengths
from spdjax.data.labels import checked_groups, checked_labels
from spdjax.data.sets import digests
from spdjax.data.training import find_training, read_training
from spdjax.report.text import printable
from spdjax.train import SetHasher, fit, near_duplicates
from spdjax.train.fitting import configured

_SETTINGS = ("bits", "epochs", "dims", "recipe", "seed", "learning_rate")
_TRAINED_ON = "trained_on"  # where a model's settings hold a digest of each training set


def run_train(options: argparse.Namespace) -> Result:
    output = Output(options.output, options.force, filter(None, [options.data, options.features]))
    settings = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    configured(**settings)  # refuses bad settings before the data is read
    sets, held_out = _training_sets(options)
    checkpoint = output.path.with_name(f"{output.path.name}.checkpoint")
    if options.restart:
        checkpoint.unlink(missing_ok=True)
    resuming = checkpoint.exists()
    try:
        model = fit(sets, checkpoint=checkpoint, progress=options.progress, **settings)
        output.write(model.replace(settings=model.settings | {_TRAINED_ON: digests(sets)}).save)
    except (KeyboardInterrupt, OSError) as error:
        if checkpoint.exists():
            error.add_note(f"the same command resumes from {checkpoint}")
        raise
    except ValueError as error:
        if checkpoint.name in str(error):
            error.add_note("--restart discards it")
        raise
    checkpoint.unlink(missing_ok=True)

    classes = model.classes.tolist()
    record = {
        "model": str(output.path),
        "sets": len(sets),
        "held_out": held_out,
        "classes": classes,
        "bits": model.bits,
        "epochs": len(model.history["loss"]),
        "loss": float(model.history["loss"][-1]),
        "training_accuracy": float(model.history["accuracy"][-1]),
        "validation_accuracy": model.settings.get("validation_accuracy"),
        "features": getattr(model.preprocessing, "name", None),
        "resumed": resuming,
    }
    lines = [
        f"{'Resumed training' if resuming else 'Trained'} on {counted(len(sets), 'set')} in "
        f"{counted(len(classes), 'class')}"
        + (f", and held out {held_out:,} for 'spdjax evaluate'." if held_out else "."),
        f"Accuracy on the training sets is {record['training_accuracy']:.1%}, "
        f"after {counted(len(model.history['loss']), 'epoch')}.",
    ]
    if (validated := record["validation_accuracy"]) is not None:
        sources = counted(model.settings["validation_groups"], "source")
        lines.append(f"With each of {sources} left out in turn, it is about {validated:.0%}.")
    lines.append(f"Wrote {printable(output.path)}, which makes {model.bits}-bit codes.")
    return record, "\n".join(lines)


def _training_sets(options: argparse.Namespace) -> tuple[Any, int]:
    """The sets to train on, and the number of others in the data."""
    preprocessing = data.Preprocessing(
        options.size, options.color, options.equalize, options.step, options.frames_axis
    )
    found, is_train = find_training(options.data, options.groups, note=note)
    if options.holdout is not None and not is_train.all():
        raise ValueError("these sets come with a train/test split: leave out --holdout")
    sets = read_training(found, is_train, preprocessing, options.features, options.progress, note)
    if isinstance(sets, data.Matrices) and preprocessing != data.Preprocessing():
        raise ValueError(f"{options.data} holds matrices: leave out the options for frames")
    check_lengths(sets, note)
    if options.holdout is not None:
        sets = sets.take(~holdout(sets, options.holdout))
    return sets, len(is_train) - len(sets)


def holdout(sets: Any, fraction: float) -> Bool[np.ndarray, " n"]:
    """Choose about `fraction` of each class, without parting groups, or else near-duplicates."""
    labels, given = checked_labels(sets, None), checked_groups(sets, None)
    held = groups.held_out(labels, near_duplicates(sets) if given is None else given, fraction)
    if not held.any():
        raise ValueError(
            f"no class has a second {'set' if given is None else 'group'} to hold out: leave out "
            "--holdout"
        )
    return held


def seen_by(model: SetHasher, sets: data.Sets) -> np.ndarray | None:
    """Which sets the model was trained on, under any name. None if it has no memory of that."""
    known = model.settings.get(_TRAINED_ON)
    return None if known is None else np.isin(digests(sets), known)
