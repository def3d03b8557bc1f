"""`spdjax search`: find the indexed sets that are nearest to each query."""

import argparse
from typing import Any

from spdjax.cli import inputs
from spdjax.cli.outputs import Output, Result, counted
from spdjax.report.page import write_search
from spdjax.report.rankings import Ranking, items, rank
from spdjax.report.text import printable, shortened, table


def run(options: argparse.Namespace) -> Result:
    page = options.report and Output(options.report, options.force, [options.index, *options.query])
    index = inputs.load_index(options.index, mmap=True)
    if not len(index):
        raise ValueError(f"{options.index} is empty: fill it with 'spdjax index --add'")
    model: Any = index.encoder
    queries = inputs.load_for(model, options.query)
    codes = inputs.in_parts(model.encode, queries, "Searching")
    rankings = rank(index, items(queries), codes, options.k)
    if page:
        summary = f"{options.index.name}: {counted(len(index), 'set')}, in {model.bits}-bit codes."
        page.write(lambda path: write_search(path, rankings, queries, summary))
    results = [
        {"query": query.name, "label": query.label, "matches": [m._asdict() for m in matches]}
        for query, matches, _ in rankings
    ]
    return {"results": results}, "\n\n".join(map(_listing, rankings))


def _listing(ranking: Ranking) -> str:
    header: list[Any] = ["rank", "distance", "label", "set"]
    rows = [
        [place, match.distance, match.label or "", shortened(match.name)]
        for place, match in enumerate(ranking.matches, 1)
    ]
    if not any(match.label for match in ranking.matches):
        for row in (header, *rows):
            del row[2]
    query = printable(shortened(ranking.query.name))
    return f"Nearest to {query}:\n{table(rows, header)}"
