"""Learn a model from labelled sets.

  spdjax train clips/ -o model.spdjax

The data is laid out as class/set/frame.jpg or class/clip.mp4. If it has a train/test split,
only the training part is used. Progress is kept in MODEL.checkpoint: after an interruption, the
same command goes on from there.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np

from spdjax import data, fit
from spdjax.cli import inputs, splits
from spdjax.cli.outputs import Output, Result, add_force, counted
from spdjax.report import printable

_SETTINGS = ("bits", "epochs", "dims", "recipe", "seed", "learning_rate")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help=inputs.DATA_HELP)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write"
    )
    add_force(parser)
    parser.add_argument("--restart", action="store_true", help="discard an unfinished run")
    parser.add_argument(
        "--holdout",
        type=inputs.fraction,
        metavar="SHARE",
        help="keep this share of each class out of training, for 'spdjax evaluate'",
    )
    add = parser.add_argument_group("frames (the model treats queries the same way)").add_argument
    add("--size", type=_numbers, metavar="N|HxW", help="pixels a frame is reduced to (default: 20)")
    add("--color", action="store_true", help="keep red, green and blue (default: grey)")
    add("--equalize", action="store_true", help="equalise each frame's histogram")
    add("--step", type=inputs.positive, default=1, metavar="N", help="keep one frame in N")
    add("--frames-axis", choices=("first", "last"), help="the axis of frames in array files")
    add = parser.add_argument_group("training (the defaults follow the data)").add_argument
    add("--bits", type=inputs.positive, metavar="N", help="the length of a code (default: 64)")
    add("--epochs", type=inputs.positive, metavar="N", help="passes over the data")
    add(
        "--dims",
        type=_numbers,
        metavar="D,D,...",
        help="the features of a frame, then layer widths: 400,50",
    )
    add("--recipe", choices=("default", "paper"), help="'paper' is the published SPDHNet")
    add("--learning-rate", type=float, metavar="RATE", help="the size of a training step")
    add("--seed", type=inputs.whole, metavar="N", help="the random seed (default: 0)")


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


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(inputs.positive(part.strip()) for part in re.split("[,xX×]", text))
