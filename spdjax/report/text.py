"""Print users' names and labels safely, alone or in plain tables."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# Control characters, overrides that reorder a line, and the bytes of a name that is not Unicode.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_NUMBER = re.compile(r"[\d,.]*%?")


def printable(value: object) -> str:
    """`value` on one line, with an escape for each character that could control a terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def shortened(name: object) -> str:
    """A path under the working folder, without that folder."""
    return str(name).removeprefix(f"{Path.cwd()}{os.sep}")


def moment(start: float | None, end: float | None) -> str:
    """A span of seconds as a player shows it, such as "1:05.5–1:09.0". No span gives ""."""
    if start is None or end is None:
        return ""

    def clock(seconds: float) -> str:
        minutes, tenths = divmod(round(10 * seconds), 600)
        larger = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        return f"{larger}:{tenths / 10:04.1f}"

    return f"{clock(start)}–{clock(end)}"


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Aligned columns, which are never cut or folded, so that paths can be copied."""
    from rich.cells import cell_len

    columns = []
    for place, values in enumerate(zip(*rows, strict=True)):
        cells = [*map(printable, values)]
        numeric = header and all(map(_NUMBER.fullmatch, cells))
        width = max(map(cell_len, [*header[place : place + 1], *cells]))
        cells = [header[place], "-" * width, *cells] if header else cells
        gaps = (" " * (width - cell_len(cell)) for cell in cells)
        columns.append(
            [gap + c if numeric else c + gap for c, gap in zip(cells, gaps, strict=True)]
        )
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
