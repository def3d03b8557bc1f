"""`spdjax classify`: name the class of each set."""

import argparse

import numpy as np

from spdjax.cli import inputs
from spdjax.cli.outputs import Result
from spdjax.report.text import shortened, table


def run(options: argparse.Namespace) -> Result:
    model = inputs.load_model(options.model)
    sets = inputs.load_for(model, options.data, labelled=False)
    probabilities = inputs.in_parts(model.predict_proba, sets, "Classifying")
    labels = np.asarray(model.classes)[probabilities.argmax(-1)].tolist()
    rows = list(zip(labels, probabilities.max(-1).tolist(), np.asarray(sets.names), strict=True))
    results = [{"name": name, "label": label, "probability": p} for label, p, name in rows]
    listing = [(label, f"{p:.1%}", shortened(name)) for label, p, name in rows]
    return {"results": results}, table(listing, ["label", "probability", "set"])
