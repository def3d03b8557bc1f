"""`spdjax search`: find the moments that best match each query."""

import argparse

from spdjax.archive import Answer
from spdjax.cli import archives
from spdjax.cli.outputs import Result, counted
from spdjax.report.text import moment, printable, shortened, table


def run(options: argparse.Namespace) -> Result:
    archive = archives.opened(options.index, options)
    page = archives.report(options, archive, *options.query)
    answers = archive.search(options.query, options.k)
    if page:
        from spdjax.report.matches import write_search

        summary = f"{options.index.name}: {counted(len(archive), 'set')}."
        page.write(lambda path: write_search(path, answers, summary, archive.model.preprocessing))
    results = [
        {"query": each.query, "label": each.label, "matches": [m._asdict() for m in each.matches]}
        for each in answers
    ]
    return {"results": results}, "\n\n".join(map(_listing, answers))


def _listing(answer: Answer) -> str:
    matches = answer.matches
    columns = {
        "rank": [str(place + 1) for place in range(len(matches))],
        "distance": [
            f"{m.distance:{'.3f' if isinstance(m.distance, float) else ''}}" for m in matches
        ],
        "copy": ["yes" * match.copy for match in matches],
        "moment": [moment(match.start, match.end) for match in matches],
        "label": [match.label or "" for match in matches],
        "set": [shortened(match.name) for match in matches],
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    rows = zip(*shown.values(), strict=True)
    return f"Nearest to {printable(shortened(answer.query))}:\n{table(rows, list(shown))}"
