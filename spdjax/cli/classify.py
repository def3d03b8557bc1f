"""Name the class of each set.

  spdjax classify model.spdjax query.mp4 more/

The answer is always one of the classes that the model was trained on.
"""

import argparse
from pathlib import Path

import numpy as np

from spdjax import report
from spdjax.cli import inputs
from spdjax.cli.outputs import Result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model from 'spdjax train', or an index")
    parser.add_argument("data", type=Path, nargs="+", help=inputs.DATA_HELP)


def run(options: argparse.Namespace) -> Result:
    model = inputs.load_model(options.model)
    sets = inputs.load_for(model, options.data, labelled=False)
    parts = inputs.in_parts(sets, "Classifying")
    probabilities = np.concatenate([model.predict_proba(part) for part in parts])
    labels = np.asarray(model.classes)[probabilities.argmax(-1)].tolist()
    rows = list(zip(labels, probabilities.max(-1).tolist(), np.asarray(sets.names), strict=True))
    results = [{"name": name, "label": label, "probability": p} for label, p, name in rows]
    listing = [(label, f"{p:.1%}", report.shortened(name)) for label, p, name in rows]
    return {"results": results}, report.table(listing, ["label", "probability", "set"])
