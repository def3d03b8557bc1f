"""Find the indexed sets that are nearest to each query.

  spdjax search clips.index query.mp4 -k 10 --report matches.html

A distance is the number of bits in which two codes differ.
"""

import argparse
from pathlib import Path
from typing import Any

from spdjax import report
from spdjax.cli import inputs
from spdjax.cli.outputs import Output, Result, add_report, counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("index", type=Path, help="an index from 'spdjax index'")
    parser.add_argument("query", type=Path, nargs="+", help=inputs.DATA_HELP)
    parser.add_argument(
        "-k", type=inputs.positive, default=10, help="sets to list for each query (default: 10)"
    )
    add_report(parser)


def run(options: argparse.Namespace) -> Result:
    page = options.report and Output(options.report, options.force, [options.index, *options.query])
    index = inputs.load_index(options.index, mmap=True)
    if not len(index):
        raise ValueError(f"{options.index} is empty: fill it with 'spdjax index --add'")
    model: Any = index.encoder
    queries = inputs.load_for(model, options.query)
    parts = inputs.in_parts(queries, "Searching")
    rankings = [ranking for part in parts for ranking in report.rank(index, part, options.k)]
    if page:
        summary = f"{options.index.name}: {counted(len(index), 'set')}, in {model.bits}-bit codes."
        page.write(lambda path: report.write_search(path, rankings, queries, summary))
    results = [
        {"query": query.name, "label": query.label, "matches": [m._asdict() for m in matches]}
        for query, matches, _ in rankings
    ]
    return {"results": results}, "\n\n".join(map(_listing, rankings))


def _listing(ranking: report.Ranking) -> str:
    header: list[Any] = ["rank", "distance", "label", "set"]
    rows = [
        [place, match.distance, match.label or "", report.shortened(match.name)]
        for place, match in enumerate(ranking.matches, 1)
    ]
    if not any(match.label for match in ranking.matches):
        for row in (header, *rows):
            del row[2]
    query = report.printable(report.shortened(ranking.query.name))
    return f"Nearest to {query}:\n{report.table(rows, header)}"
