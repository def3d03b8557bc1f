"""What the commands on an index share."""

import argparse
import sys
from pathlib import Path
from typing import Any

from spdjax.archive import Archive, Changes
from spdjax.cli.notes import note
from spdjax.cli.outputs import Output, Result, refuse_input
from spdjax.report.text import printable, shortened


def opened(
    path: Path, options: argparse.Namespace, model: Any = None, replace: bool = False
) -> Archive:
    features, progress = getattr(options, "features", None), sys.stderr.isatty()
    return Archive(path, model, features=features, replace=replace, progress=progress, note=note)


def report(options: argparse.Namespace, archive: Archive, *inputs: Path) -> Output | None:
    """The page to write, if one is asked for. It may not overwrite an indexed file either."""
    if not options.report:
        return None
    page = Output(options.report, options.force, [options.index, *inputs])
    if options.report.exists():
        refuse_input(options.report, {Path(member.path) for member in archive.sets()})
    return page


def told(changes: Changes) -> str:
    """The counts that are not zero, as in "2 added, 1 moved"."""
    kinds = "added", "updated", "moved", "removed", "unchanged"
    counts = [f"{count:,} {kind}" for kind in kinds if (count := getattr(changes, kind))]
    return ", ".join(counts) or "nothing changed"


def result(record: dict[str, Any], text: str, changes: Changes) -> Result:
    """The result of `index` or `update`, with all that was skipped."""
    lines = [printable(f"Skipped {shortened(name)}: {reason}") for name, reason in changes.skipped]
    skipped = [each._asdict() for each in changes.skipped]
    return record | {"skipped": skipped}, "\n".join([*lines, text])
