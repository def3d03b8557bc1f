"""`spdjax train`: learn a model from labelled sets."""

import argparse
import sys

import numpy as np

from spdjax import data
from spdjax.cli import inputs, splits
from spdjax.cli.outputs import Output, Result, counted
from spdjax.report.text import printable
from spdjax.train import fit

_SETTINGS = ("bits", "epochs", "dims", "recipe", "seed", "learning_rate")


def run(options: argparse.Namespace) -> Result:
    output = Output(options.output, options.force, [options.data])
    preprocessing = data.Preprocessing(
        options.size, options.color, options.equalize, options.step, options.frames_axis
    )
    everything = inputs.load_sets([options.data], preprocessing, labelled=True)
    if isinstance(everything, data.Matrices) and preprocessing != data.Preprocessing():
        raise ValueError(f"{options.data} holds matrices: leave out the options for frames")
    is_train = splits.training_mask(everything, options.holdout)
    sets = everything if is_train.all() else everything.take(is_train)
    held_out = len(everything) - len(sets)
    classes = np.unique(np.asarray(sets.labels)).tolist()
    if len(classes) < 2:
        raise ValueError(
            f"training needs 2 classes or more, but {options.data} has "
            + (f"only {classes[0]!r}" if classes else "no training sets")
        )
    checkpoint = output.path.with_name(f"{output.path.name}.checkpoint")
    if options.restart:
        checkpoint.unlink(missing_ok=True)
    resuming = checkpoint.exists()
    settings = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    try:
        model = fit(sets, checkpoint=checkpoint, progress=sys.stderr.isatty(), **settings)
        output.write(splits.remembering(model, sets).save)
    except (KeyboardInterrupt, OSError) as error:
        if checkpoint.exists():
            error.add_note(f"the same command resumes from {checkpoint}")
        raise
    except ValueError as error:
        if checkpoint.name in str(error):
            error.add_note("--restart discards it")
        raise
    checkpoint.unlink(missing_ok=True)

    record = {
        "model": str(output.path),
        "sets": len(sets),
        "held_out": held_out,
        "classes": classes,
        "bits": model.bits,
        "epochs": len(model.history["loss"]),
        "loss": float(model.history["loss"][-1]),
        "training_accuracy": float(model.history["accuracy"][-1]),
        "resumed": resuming,
    }
    lines = [
        f"{'Resumed training' if resuming else 'Trained'} on {counted(len(sets), 'set')} in "
        f"{counted(len(classes), 'class')}"
        + (f", and held out {held_out:,} for 'spdjax evaluate'." if held_out else "."),
        f"Accuracy on the training sets is {record['training_accuracy']:.1%}, "
        f"after {counted(len(model.history['loss']), 'epoch')}.",
        f"Wrote {printable(output.path)}, which makes {model.bits}-bit codes.",
    ]
    return record, "\n".join(lines)
