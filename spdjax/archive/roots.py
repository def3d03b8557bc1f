"""The folders that an archive's sets were found in, and where those folders are now.

A root is a pair: its absolute path, and whether the archive follows it. A folder or a manifest
that was indexed is followed. The folder of a file that was indexed by itself is not, since nobody
asked for the other files in it.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import xxhash

from spdjax.archive.identity import could_be, size_in
from spdjax.archive.pages import Entry

Roots = dict[str, Any]

_WITNESSES = 32  # the sets that are looked for, to tell where a root is
_MOST_SEARCHED = 100_000  # files


def key_of(roots: Roots, path: str, followed: bool) -> str:
    """The key of a root, which is added to `roots` if it is new."""
    key = xxhash.xxh3_64_hexdigest(os.fsencode(path), seed=followed)
    while roots.setdefault(key, [path, followed]) != [path, followed]:  # that root has moved on
        key += "+"
    return key


def relocated(roots: Roots, entries: Iterable[Entry], old_home: str, new_home: str) -> Roots:
    """The roots of an archive that has moved. Each either moved along with it, or stayed."""
    members: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        members[entry.root].append(entry)
    found = {}
    for key, (stayed, followed) in roots.items():
        moved = os.path.normpath(Path(new_home, os.path.relpath(stayed, old_home)))
        witnesses = members[key][:: len(members[key]) // _WITNESSES + 1]
        there, here = (
            sum(could_be(os.path.normpath(Path(root, e.path)), e.stamp) for e in witnesses)
            for root in (stayed, moved)
        )
        if not there and not here and Path(moved).name == Path(stayed).name:
            here = _renamed_in(moved, witnesses)
        # If both places have the files, the archive was copied with them, and follows the copy.
        found[key] = [moved if here > there / 2 else stayed, followed]
    return found


def _renamed_in(folder: str, entries: list[Entry]) -> int:
    """How many of the entries could be below a folder under other names, by their sizes."""
    sizes = set()
    for file in islice(Path(folder).rglob("*"), _MOST_SEARCHED):
        with suppress(OSError):
            sizes.add(str(file.stat().st_size))
    return sum(size_in(entry.stamp) in sizes for entry in entries)


def above(path: str, paths: set[str]) -> list[str]:
    """Those of `paths` that are `path` itself, or a folder above it."""
    line = [path]
    while paths and (parent := os.path.dirname(line[-1])) not in ("", line[-1]):  # noqa: PTH120
        line.append(parent)
    return [each for each in line if each in paths]
