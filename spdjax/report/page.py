"""One HTML page that needs no other file, no script and no network."""

import base64
import functools
from collections.abc import Sequence
from importlib import resources
from pathlib import PurePath
from typing import Any

from spdjax import data, storage
from spdjax.report.evaluation import Evaluation
from spdjax.report.plots import charts
from spdjax.report.rankings import Ranking
from spdjax.report.text import printable, shortened
from spdjax.report.thumbnails import Thumbnails

_MOST_QUERIES, _MOST_MATCHES = 100, 20


def write_evaluation(path: storage.PathLike, evaluation: Evaluation, summary: str) -> None:
    """Write the figures and charts of an evaluation, and some of its queries."""
    known = [sets for sets in (evaluation.queries, evaluation.database) if sets is not None]
    _write(
        path,
        Thumbnails(known, None),
        title="Evaluation",
        summary=summary,
        figures=evaluation.figures(),
        charts=charts(evaluation),
        rankings=evaluation.examples,
        selection=(
            f"{len(evaluation.examples)} of the {len(evaluation.queries):,} queries, with right "
            "and wrong predictions taking turns. ✓ marks the query's own class, and ✗ another."
        ),
    )


def write_search(
    path: storage.PathLike, rankings: Sequence[Ranking], queries: data.Sets, summary: str
) -> None:
    """Write each query beside its nearest sets, whose pictures are read from their files."""
    cut = len(rankings) > _MOST_QUERIES or len(rankings[0].matches) > _MOST_MATCHES
    limit = f" Up to {_MOST_QUERIES} queries and {_MOST_MATCHES} sets for each are shown."
    _write(
        path,
        Thumbnails([queries], queries.preprocessing),
        title="Search",
        summary=summary,
        rankings=rankings[:_MOST_QUERIES],
        selection="Where labels are known, ✓ marks the query's own class, and ✗ another."
        + limit * cut,
    )


def _write(path: storage.PathLike, thumbnails: Thumbnails, **contents: Any) -> None:
    import jinja2

    def as_text(value: Any) -> Any:
        return value if hasattr(value, "__html__") else printable(value)

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=as_text)
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "shortened": shortened,
        "tail": lambda name: PurePath(*PurePath(name).parts[-2:]),
    }
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = environment.from_string(template).render(
        thumbnail=functools.cache(thumbnails), most_matches=_MOST_MATCHES, **contents
    )
    with storage.replacing(path) as scratch:
        scratch.write_text(page, "utf-8")
