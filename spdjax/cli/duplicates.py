"""`spdjax duplicates`: list the groups of indexed sets that are copies of one another."""

import argparse

from spdjax.cli import archives
from spdjax.cli.outputs import Result, counted
from spdjax.report.text import printable, shortened


def run(options: argparse.Namespace) -> Result:
    archive = archives.opened(options.index, options)
    page = archives.report(options, archive)
    groups = archive.duplicates()
    summary = f"{counted(len(groups), 'group')} of copies among {counted(len(archive), 'set')}."
    if page:
        from spdjax.report.matches import write_duplicates

        heading, preprocessing = f"{options.index.name}: {summary}", archive.model.preprocessing
        page.write(lambda path: write_duplicates(path, groups, heading, preprocessing))
    names = [[match.name for match in group] for group in groups]
    lists = ("\n".join(printable(shortened(name)) for name in group) for group in names)
    return {"groups": names}, "\n\n".join([*lists, summary])
