"""`spdjax index`: make a searchable index of some folders, or add to one."""

import argparse
import os
from pathlib import Path
from typing import Any

import jax

from spdjax import storage
from spdjax.archive import Team, load_model
from spdjax.cli import archives
from spdjax.cli.outputs import Output, Result, counted, refuse_input
from spdjax.data.finding import is_data
from spdjax.report.text import printable


def join(options: argparse.Namespace) -> None:
    """Start JAX's distributed runtime, if the options or JAX's own variable ask for it."""
    address = options.coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS")
    if not address and (options.processes or options.process_id):
        raise ValueError("several processes need --coordinator HOST:PORT")
    if address and not jax.distributed.is_initialized():
        if options.processes and (options.process_id or 0) >= options.processes:
            raise ValueError(f"--process-id must be below --processes, {options.processes}")
        jax.distributed.initialize(
            address, options.processes, options.process_id, coordinator_bind_address=address
        )


def run(options: argparse.Namespace) -> Result:
    first, *others = options.paths
    has_model = bool(others) and first.is_file() and not is_data(first)
    paths = others if has_model else options.paths
    weights = [Path(options.features)] if options.features else []
    read = [*(paths if options.add else options.paths), *weights]
    storage.check_writable(options.output)
    refuse_input(options.output, read)

    model = load_model(first) if has_model else None
    resuming = archives.opened(options.output, options, model).is_unfinished(paths)
    Output(options.output, options.add or options.force or resuming, (), "--add or --force")
    replace = options.force and not resuming
    existed = options.output.exists() and not replace
    archive = archives.opened(options.output, options, model, replace)
    team = (
        Team(options.owns_process or bool(options.coordinator)) if jax.process_count() > 1 else None
    )
    changes = archive.add(paths, team)

    updated = changes.updated + changes.unchanged  # all that it already had
    record: dict[str, Any] = {"index": str(options.output), "added": changes.added}
    record |= {"updated": updated, "moved": changes.moved, "sets": changes.sets}
    text = f"Wrote {printable(options.output)}, with {counted(changes.sets, 'set')}"
    return archives.result(record, f"{text}{f': {archives.told(changes)}' * existed}.", changes)
