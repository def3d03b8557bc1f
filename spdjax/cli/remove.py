"""`spdjax remove`: drop sets from an index."""

import argparse

from spdjax.cli import archives
from spdjax.cli.outputs import Result, counted
from spdjax.report.text import printable


def run(options: argparse.Namespace) -> Result:
    archive = archives.opened(options.index, options)
    removed, left = archive.remove(options.names), len(archive)
    text = f"Removed {counted(removed, 'set')} from {printable(options.index)}, leaving {left:,}."
    return {"index": str(options.index), "removed": removed, "sets": left}, text
