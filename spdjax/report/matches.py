"""The pages of `search` and `duplicates`: a frame of each match, which links to its moment."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from spdjax.archive import Answer, Match
from spdjax.data.finding import list_sets
from spdjax.data.pictures import read_picture
from spdjax.data.scaling import Picture
from spdjax.data.sources import VIDEOS, has_suffix, ignore, is_array_file
from spdjax.data.video import Video
from spdjax.report.page import render
from spdjax.report.rankings import Item
from spdjax.report.text import moment, shortened
from spdjax.report.thumbnails import Thumbnails
from spdjax.threads import parallel_map

_MOST_SECTIONS, _MOST_TILES = 100, 20
_LARGEST = 480, 360  # the width and height that a frame must fit in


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


def write_search(path: Path, answers: Sequence[Answer], summary: str, preprocessing: Any) -> None:
    """Write each query beside its matches. `preprocessing` is needed to draw array files."""
    sections = []
    for answer in answers:
        query = _Tile(answer.query, answer.start, answer.end, "Query", answer.label or "", "query")
        tiles = [_tile(answer, rank, match) for rank, match in enumerate(answer.matches, 1)]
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


def _tile(answer: Answer, rank: int, match: Match) -> _Tile:
    agrees = Item(answer.query, answer.label).agrees(Item(match.name, match.label))
    style, mark = {True: ("right", "✓ "), False: ("wrong", "✗ "), None: ("", "")}[agrees]
    headline, detail = f"{rank}. {mark}{match.label or ''}", f"distance {round(match.distance, 3)}"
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
    pictures = dict(zip(wanted, parallel_map(lambda w: _jpeg(*w), wanted), strict=True))
    drawn = Thumbnails([], preprocessing)
    pictures |= {key: drawn(key[0]) for key, jpeg in pictures.items() if jpeg is None}

    def link_to(tile: _Tile) -> str | None:
        if not Path(tile.name).exists() or is_array_file(tile.name):
            return None
        address = quote(os.fsencode(os.path.relpath(tile.name, path.parent).replace(os.sep, "/")))
        timed = tile.start is not None and has_suffix(tile.name, VIDEOS)
        return f"{address}#t={tile.start}" if timed else address

    contents = {"sections": shown, "pictures": pictures, "link_to": link_to}
    render(path, "matches.html", title=title, summary=summary, **contents)


def _jpeg(name: str, time: float | None) -> bytes | None:
    """A frame in its own shape, or None for a set that is not pictures or cannot be read."""
    from PIL import Image

    try:
        image = Image.fromarray(_frame(Path(name), time))
    except (OSError, ValueError, IndexError):
        return None
    image.thumbnail(_LARGEST)
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _frame(path: Path, time: float | None) -> Picture:
    if path.is_dir():
        files = list_sets(path, False, ignore)[0].files
        return read_picture(files[len(files) // 2])
    if time is None and not has_suffix(path, VIDEOS):
        return read_picture(path)
    with Video(path, threads=1) as video:
        return next(video.at([(video.duration or 0) / 2 if time is None else time])).picture()
