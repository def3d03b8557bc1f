"""The HTML pages of the commands. Each needs no other file, no script and no network."""

import base64
import functools
import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from spdjax import storage
from spdjax.archive import Answer, Match
from spdjax.data.sources import VIDEOS, has_suffix, is_array_file
from spdjax.report.text import moment, printable, shortened
from spdjax.report.thumbnails import Thumbnails, frame
from spdjax.threads import parallel_map

if TYPE_CHECKING:  # a search need not wait for the training code to be imported
    from spdjax.report.evaluation import Evaluation

_MOST_SECTIONS, _MOST_TILES = 100, 20
_MARKS = {True: ("right", "✓ "), False: ("wrong", "✗ "), None: ("", "")}


class _Tile(NamedTuple):
    name: str
    start: float | None
    end: float | None
    headline: str = ""
    detail: str = ""
    style: str = ""
    copy: bool = False

    @property
    def middle(self) -> float | None:
        return None if self.start is None or self.end is None else (self.start + self.end) / 2

    @property
    def moment(self) -> str:
        return moment(self.start, self.end)


def write_evaluation(path: Path, evaluation: "Evaluation", summary: str) -> None:
    """Write the figures and charts of an evaluation, and some of its queries."""
    from spdjax.report.plots import charts

    rankings = []
    for answer, predicted in evaluation.examples:
        style, mark = _MARKS[predicted == answer.label]
        texts = f"{mark}{answer.label}", f"predicted {predicted}"
        tiles = [_tile(answer, match) for match in answer.matches]
        rankings.append((_Tile(answer.query, None, None, *texts, style), tiles))
    thumbnail = functools.cache(Thumbnails(filter(None, [evaluation.queries, evaluation.database])))
    contents = {"evaluation": evaluation, "charts": charts(evaluation), "rankings": rankings}
    _render(path, "evaluation.html", "Evaluation", summary, thumbnail=thumbnail, **contents)


def write_search(path: Path, answers: Sequence[Answer], summary: str, preprocessing: Any) -> None:
    """Write each query beside its matches. `preprocessing` is needed to draw array files."""
    sections = []
    for answer in answers:
        query = _Tile(answer.query, answer.start, answer.end, "Query", answer.label or "", "query")
        tiles = [_tile(answer, match, f"{n}. ") for n, match in enumerate(answer.matches, 1)]
        sections.append((shortened(answer.query), [query, *tiles]))
    if any(tile.style in ("right", "wrong") for _, tiles in sections for tile in tiles):
        summary += " ✓ marks the query's own class, and ✗ another."
    _write(path, "Search", summary, sections, preprocessing)


def write_duplicates(
    path: Path, groups: Sequence[Sequence[Match]], summary: str, preprocessing: Any
) -> None:
    """Write each group of copies side by side."""
    sections = [
        (
            f"Group {number}: {len(group):,} copies",
            [_Tile(match.name, match.start, match.end, "", _size(match.name)) for match in group],
        )
        for number, group in enumerate(groups, 1)
    ]
    _write(path, "Duplicates", summary, sections, preprocessing)


def _tile(answer: Answer, match: Match, rank: str = "") -> _Tile:
    style, mark = _MARKS[answer.label == match.label if answer.label and match.label else None]
    headline, detail = f"{rank}{mark}{match.label or ''}", f"distance {round(match.distance, 3)}"
    return _Tile(match.name, match.start, match.end, headline, detail, style, match.copy)


def _size(name: str) -> str:
    return f"{Path(name).stat().st_size / 1e6:,.2f} MB" if Path(name).is_file() else ""


def _write(path: Path, title: str, summary: str, sections: list[Any], preprocessing: Any) -> None:
    shown = [(heading, tiles[: _MOST_TILES + 1]) for heading, tiles in sections[:_MOST_SECTIONS]]
    if shown != sections:
        summary += f" Only the first {_MOST_SECTIONS} lists and {_MOST_TILES} matches are shown."
    if any(tile.start is not None for _, tiles in shown for tile in tiles):
        summary += " Click a frame to play its file from that moment."
    wanted = list({(tile.name, tile.middle) for _, tiles in shown for tile in tiles})
    pictures = dict(zip(wanted, parallel_map(lambda w: frame(*w), wanted), strict=True))
    drawn = Thumbnails([], preprocessing)
    pictures |= {key: drawn(key[0]) for key, jpeg in pictures.items() if jpeg is None}

    def link_to(tile: _Tile) -> str | None:
        if not Path(tile.name).exists() or is_array_file(tile.name):
            return None
        address = quote(os.fsencode(os.path.relpath(tile.name, path.parent).replace(os.sep, "/")))
        timed = tile.start is not None and has_suffix(tile.name, VIDEOS)
        return f"{address}#t={tile.start}" if timed else address

    contents = {"sections": shown, "pictures": pictures, "link_to": link_to}
    _render(path, "matches.html", title, summary, **contents)


def _render(path: Path, template: str, title: str, summary: str, **contents: Any) -> None:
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
    page = environment.get_template(template).render(title=title, summary=summary, **contents)
    with storage.replacing(path) as scratch:
        scratch.write_text(page, "utf-8")
