"""Files that list sets: CSV manifests, and the index of Huang and Van Gool's AFEW layout."""

import csv
import io
import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from spdjax.data.arrays.variables import Variable, read_variables
from spdjax.data.finding.folders import find_sets
from spdjax.data.sources import (
    NO_VALUE,
    SPLITS,
    Report,
    Source,
    as_labels,
    ignore,
    is_matlab,
    refuse,
)

_COLUMNS = {
    "path": {"path", "file", "filename", "filepath", "folder", "clip", "video", "videopath"},
    "label": {"label", "class", "classname", "category", "target"},
    "split": {"split", "subset", "partition"},
    "group": {"group"},
}
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\u200b\ufeff]")  # with a terminal's colour codes
_MOST_TITLES = 20  # lines above the header
_INDEX_BYTES = 2**20  # a larger MATLAB file holds data, so it is not opened to look for an index
_Row = tuple[int, list[str]]  # a line number, and that line's cells
# The delimiter, the header's line number, the header's cells, and the place of each known column.
_Layout = tuple[str, int, list[str], dict[str, int]]


def read_manifest(path: Path, bad: Report = refuse, passed_over: Report = ignore) -> list[Source]:
    """The sets that a CSV file lists, by paths that are absolute or start at the file's folder."""
    rows, columns = _table(path)
    if not rows:
        raise ValueError(f"{path} lists no sets")
    sources: dict[int, Source] = {}  # by their lines
    lines: dict[Path, int] = {}
    spellings: dict[str, str] = {}
    for line, cells in rows:
        try:
            if (source := _source(path.parent, cells, columns, bad, passed_over)) is None:
                continue
            if (first := lines.setdefault(source.path.resolve(), line)) != line:
                raise ValueError(f"{source.path} is already listed on line {first}")
            label = source.label or ""
            key = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label)).casefold().rstrip(".")
            if (other := spellings.setdefault(key, label)) != label:
                raise ValueError(f"{label!r} is spelled {other!r} above it")
        except ValueError as error:
            raise ValueError(f"{path}, line {line}: {error}") from error
        sources[line] = source
    for field, title in (("label", "label"), ("is_train", "split"), ("group", "group")):
        blank = [line for line, source in sources.items() if getattr(source, field) is None]
        if 0 < len(blank) < len(sources):
            raise ValueError(f"{path}, line {blank[0]}: the {title} is missing (empty, NA or None)")
    return list(sources.values())


def read_index(path: Path) -> list[Source]:
    """The sets in an AFEW index, if `path` is one, or a folder whose only MATLAB file is one."""
    files = [file for file in (path.glob("[!.]*") if path.is_dir() else [path]) if is_matlab(file)]
    if len(files) != 1 or files[0].stat().st_size > _INDEX_BYTES:
        return []
    fields = {key.split(".")[-1]: value for key, value in read_variables(files[0]).items()}
    return _listed(files[0], fields) if {"name", "label", "set"} <= fields.keys() else []


def _listed(path: Path, fields: dict[str, Variable]) -> list[Source]:
    names, labels, sides = (np.ravel(fields[key]) for key in ("name", "label", "set"))
    files = [str(name).replace("\\", "/") for name in names]
    # The index names a folder on its authors' machine, so look for the one with the first file.
    folders = [path.parent, *sorted(path.parent.glob("*/")), *sorted(path.parent.glob("*/*/"))]
    base = next((folder for folder in folders if (folder / files[0]).is_file()), None)
    if base is None:
        raise FileNotFoundError(
            f"{path} is an index of {len(files):,} files, but {Path(files[0])} is not under "
            f"{path.parent}: unpack the data beside the index"
        )
    rows = zip(map(base.joinpath, files), as_labels(labels), sides, strict=True)
    return [Source(file, [str(file)], str(label), side == 1) for file, label, side in rows]


def _table(path: Path) -> tuple[list[_Row], dict[str, int]]:
    """The rows below the header, and the place of each known column."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"cannot read {path}: save it as 'CSV UTF-8' ({error})") from error
    delimiter, start, header, columns = _layout(text, path)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[_Row] = []
    line = 1
    try:
        for cells in map(_trimmed, reader):
            if line > start and any(cells) and cells != header:
                if header and any(cells[len(header) :]):
                    raise csv.Error("it has more cells than the header")
                rows.append((line, cells))
            elif line < start and sum(map(bool, cells)) > 1 and _locate(path.parent, cells[0]):
                raise ValueError(f"{path}, line {line}: a set is listed above the header")
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: check its quotation marks ({error})") from error
    return rows, _with_split(columns, header, rows, path)


def _with_split(
    columns: dict[str, int], header: list[str], rows: list[_Row], path: Path
) -> dict[str, int]:
    """The known columns, with any column of only "train" and "test" taken for the split."""
    width = len(header) or max(len(cells) for _, cells in rows)
    words = [tuple("".join(cells[n : n + 1]).lower() for _, cells in rows) for n in range(width)]
    # A column of "valid" alone is as likely to be a flag of quality.
    splits = [n for n in range(width) if {"valid"} != set(words[n]) <= SPLITS.keys()]
    if not header:
        return {"path": 0, "split": 1} if splits == [1] and width == 2 else columns
    splits = [n for n in splits if n not in columns.values() and "split" not in columns]
    if len({words[n] for n in splits}) > 1:
        raise ValueError(f"{path} has several split columns: call just one of them 'split'")
    return columns | {"split": splits[0]} if splits else columns


def _layout(text: str, path: Path) -> _Layout:
    """Find the header: the line and the delimiter that give the most known columns."""
    layouts: list[tuple[int, _Layout]] = []
    for number, line in enumerate(text.split("\n", _MOST_TITLES)[:_MOST_TITLES], 1):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            reader = csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True)
            cells = _trimmed(next(reader))
            if "path" in (columns := _header(cells, path)):
                layouts.append((len(columns), (delimiter, number, cells, columns)))
            elif number == 1 and cells and _locate(path.parent, cells[0]):
                layouts.append((1, (delimiter, 0, [], {"path": 0, "label": 1, "split": 2})))
    if not layouts:
        raise ValueError(
            f"{path} needs the header 'path,label' or 'path,label,split', with paths that start at "
            f"{path.absolute().parent}"
        )
    return max(layouts, key=lambda scored: scored[0])[1]


def _trimmed(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _header(cells: list[str], path: Path) -> dict[str, int]:
    """The place of each known column. Case, punctuation and a plural s are ignored."""
    titles = [re.sub(r"[\W_]|(?<!s)s$", "", cell.lower()) for cell in cells]
    columns = {}
    for name, aliases in _COLUMNS.items():
        places = [n for n, title in enumerate(titles) if title == name]
        places = places or [n for n, title in enumerate(titles) if title in aliases]
        if len(places) > 1:
            raise ValueError(f"{path} has several {name} columns: call just one of them {name!r}")
        if places:
            columns[name] = places[0]
    return columns


def _source(
    base: Path, cells: list[str], columns: dict[str, int], bad: Report, passed_over: Report
) -> Source | None:
    row = {name: cells[place] for name, place in columns.items() if place < len(cells)}
    name, label, split, group = (row.get(key, "") for key in _COLUMNS)
    if (path := _locate(base, name)) is None:
        if not name:
            raise ValueError("the path is missing")
        if bad is refuse:
            raise ValueError(f"there is no {base / name}")
        bad(base / name, "does not exist")
        return None
    if split and split.lower() not in SPLITS:
        raise ValueError(f"the split is {split!r}, not 'train', 'val' or 'test'")
    found = find_sets(path, bad, passed_over) if path.is_dir() else [Source(path, [str(path)])]
    if not found:
        return None
    if len(found) > 1:
        raise ValueError(f"{path} holds {len(found)} sets: give each its own line")
    return Source(path, found[0].files, _value(label), SPLITS.get(split.lower()), _value(group))


def _value(cell: str) -> str | None:
    """A label or a group. Spreadsheets may write 3 as 3.0 or 3.00e+00, and 1200 as 1 200."""
    cell = re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3}\b)", "", cell)  # these are no-break spaces
    if re.fullmatch(r"\d{1,9}([.,]00?|(\.\d+)?[eE]\+0\d)", cell):
        number = float(cell.replace(",", "."))
        return str(int(number)) if number.is_integer() else cell
    return None if not cell or NO_VALUE.fullmatch(cell) else unicodedata.normalize("NFC", cell)


def _locate(base: Path, name: str) -> Path | None:
    """The file that a cell names, whichever system's slashes and accents it was typed with."""
    name = name.replace("\\", "/").strip('"')  # Windows copies a path with its quotes
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((base / n for n in spellings if n and os.path.exists(base / n)), None)  # noqa: PTH110
