"""`spdjax update`: bring an index into step with its folders."""

import argparse

from spdjax.cli import archives
from spdjax.cli.outputs import Result, counted
from spdjax.report.text import printable


def run(options: argparse.Namespace) -> Result:
    changes = archives.opened(options.index, options).update()
    text = (
        f"{printable(options.index)} has {counted(changes.sets, 'set')}: {archives.told(changes)}."
    )
    return archives.result({"index": str(options.index), **changes._asdict()}, text, changes)
