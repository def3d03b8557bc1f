"""One HTML page that needs no other file, no script and no network."""

import base64
import functools
from pathlib import PurePath
from typing import Any

from spdjax import storage
from spdjax.report.evaluation import Evaluation
from spdjax.report.plots import charts
from spdjax.report.text import printable, shortened
from spdjax.report.thumbnails import Thumbnails


def write_evaluation(path: storage.PathLike, evaluation: Evaluation, summary: str) -> None:
    """Write the figures and charts of an evaluation, and some of its queries."""
    known = [sets for sets in (evaluation.queries, evaluation.database) if sets is not None]
    render(
        path,
        "page.html",
        thumbnail=functools.cache(Thumbnails(known, None)),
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


def render(path: storage.PathLike, template: str, **contents: Any) -> None:
    """Fill in one of this package's templates. Every value is written as text."""
    import jinja2

    def as_text(value: Any) -> Any:
        return value if hasattr(value, "__html__") else printable(value)

    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, finalize=as_text
    )
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "shortened": shortened,
        "tail": lambda name: PurePath(*PurePath(name).parts[-2:]),
    }
    page = environment.get_template(template).render(**contents)
    with storage.replacing(path) as scratch:
        scratch.write_text(page, "utf-8")
