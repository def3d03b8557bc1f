"""`spdjax index`: encode sets into a searchable index."""

import argparse

import jax
import numpy as np

from spdjax.cli import inputs
from spdjax.cli.outputs import Output, Result, counted
from spdjax.report.text import printable
from spdjax.search import Index


def run(options: argparse.Namespace) -> Result:
    read = options.data if options.add else [options.model, *options.data]
    output = Output(options.output, options.add or options.force, read, "--add or --force")
    model = inputs.load_model(options.model)
    adding = options.add and output.path.exists()
    index = inputs.load_index(output.path, mmap=False) if adding else Index(model)
    if not _equal(index.encoder, model):
        raise ValueError(
            f"{output.path} was made with another model, whose codes do not compare with those of "
            f"{options.model}: give the index itself as the model, or rebuild it with --force"
        )
    sets = inputs.load_for(model, options.data)
    codes = inputs.in_parts(model.encode, sets, "Encoding")

    names = np.asarray(sets.names).tolist()
    known = {} if index.labels is None else dict(zip(index.ids, index.labels, strict=True))
    if sets.labels is not None:  # a set that comes again without a label keeps the one it has
        pairs = zip(names, sets.labels.astype(str), strict=True)
        known |= {name: label for name, label in pairs if label}
    rows = {name: row for row, name in enumerate(names)}  # a set may be given twice
    updated = index.remove(names)
    index.add_codes(codes[[*rows.values()]], [*rows], [str(known.get(name, "")) for name in rows])
    output.write(index.save)

    record = {
        "index": str(output.path),
        "added": len(rows) - updated,
        "updated": updated,
        "sets": len(index),
    }
    changes = f": {len(rows) - updated:,} added, {updated:,} updated" if adding else ""
    return record, f"Wrote {printable(output.path)}, with {counted(len(index), 'set')}{changes}."


def _equal(first: object, second: object) -> bool:
    ours, theirs = jax.tree.leaves(first), jax.tree.leaves(second)
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))
