"""`spdjax classify`: name the class of each set."""

import argparse
import sys
from typing import Any

from spdjax.cli import inputs
from spdjax.cli.outputs import Result
from spdjax.progress import track
from spdjax.report.text import shortened, table
from spdjax.threads import slices

_PART = 1024  # sets between two steps of a progress bar


def run(options: argparse.Namespace) -> Result:
    model = inputs.load_model(options)
    sets = inputs.load_for(model, options.data, labelled=False)
    parts = slices(len(sets), _PART)
    rows: list[tuple[str, Any, float, bool]] = []
    for part in track(parts, "Classifying", sys.stderr.isatty() and len(parts) > 1):
        labels, probabilities, _, unfamiliar = model.answers(sets.take(part))
        columns = sets.names[part], labels, probabilities.max(-1), unfamiliar
        rows += zip(*(column.tolist() for column in columns), strict=True)
    results = [
        dict(zip(("name", "label", "probability", "unfamiliar"), row, strict=True)) for row in rows
    ]
    listing = [
        (f"unfamiliar (nearest: {label})", "", shortened(name))
        if unfamiliar
        else (label, f"{probability:.1%}", shortened(name))
        for name, label, probability, unfamiliar in rows
    ]
    return {"results": results}, table(listing, ["label", "probability", "set"])
