"""`spdjax list`: name the sets in an index."""

import argparse

from spdjax.cli import archives
from spdjax.cli.outputs import Result
from spdjax.report.text import printable, shortened


def run(options: argparse.Namespace) -> Result:
    sets = archives.opened(options.index, options).sets()
    lines = [printable(shortened(member.name)) for member in sets]
    record = {"sets": [{"name": member.name, "label": member.label} for member in sets]}
    return record, "\n".join(lines)
