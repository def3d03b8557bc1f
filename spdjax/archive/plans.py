"""Compare the files on disk with the sets in an archive, to find what has to be read."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from spdjax.archive import identity, roots
from spdjax.archive.catalogue import Catalogue
from spdjax.archive.identity import size_in
from spdjax.archive.listing import Listed
from spdjax.archive.pages import Entry
from spdjax.data.patches import fingerprint


class Plan(NamedTuple):
    """What to do. Keys and members are the paths at which the archive knows its sets."""

    kept: dict[str, tuple[Listed, str]]  # where each set that needs no reading is, and its stamp
    gone: set[str]  # what is neither found nor kept, and is to be dropped
    unread: list[Listed]

    def apply(self, catalogue: Catalogue) -> None:
        """Make every change that needs no reading."""
        taken = {listed.path for listed, _ in self.kept.values()}

        def change(entry: Entry) -> Entry | None:
            if (path := catalogue.path(entry)) in self.kept:
                listed, stamp = self.kept[path]
                return placed(entry._replace(stamp=stamp), listed, catalogue)
            return None if path in self.gone or path in taken else entry

        catalogue.revise(change)


def plan(
    catalogue: Catalogue, found: list[Listed], is_gone: Callable[[str], bool], dropping: bool
) -> Plan:
    """`is_gone` says whether a known path that was not found has lost its file."""
    known = {catalogue.path(entry): entry for entry in catalogue.entries() if entry.root}
    kept, strangers = {}, []
    for listed in found:
        stamp = _stamp(listed)
        if stamp and listed.path in known and known[listed.path].stamp == stamp:
            kept[listed.path] = listed, stamp
        else:
            strangers.append((listed, stamp))

    # A file that has moved came from a path that is now empty, or that holds another file.
    here, sizes = {listed.path for listed in found}, {size_in(stamp) for _, stamp in strangers}
    vacated: dict[str, dict[str, Entry]] = defaultdict(dict)
    for path, entry in known.items():
        if path not in kept and size_in(entry.stamp) in sizes and (path in here or is_gone(path)):
            vacated[entry.sample][path] = entry
    sizes = {size_in(entry.stamp) for entries in vacated.values() for entry in entries.values()}

    unread = []
    for listed, stamp in strangers:
        if stamp and size_in(stamp) in sizes and (origin := _origin(listed, stamp, vacated)):
            kept[origin] = listed, stamp
        else:
            unread.append(listed)
    lost = known.keys() - kept.keys() - here if dropping else ()
    return Plan(kept, set(filter(is_gone, lost)), unread)


def placed(entry: Entry, listed: Listed, catalogue: Catalogue) -> Entry:
    """The entry at the place where it was found. It keeps its label unless that place gives one."""
    root = roots.key_of(catalogue.head.roots, *listed.root)
    inside = listed.path.removeprefix(listed.root[0] + os.sep)
    path = inside if inside != listed.path else os.path.relpath(listed.path, listed.root[0])
    return entry._replace(root=root, path=path, label=listed.source.label or entry.label)


def _origin(listed: Listed, stamp: str, vacated: dict[str, dict[str, Entry]]) -> str | None:
    """Take from `vacated` the path at which the archive knows these same files."""
    with suppress(OSError):  # reading the files will report it
        alike = vacated[identity.sample(listed.source)]
        same = [path for path, entry in alike.items() if entry.stamp == stamp]
        if alike and not same:
            digest = fingerprint(listed.source)
            same = [path for path, entry in alike.items() if entry.digest == digest]
        if same:
            del alike[origin := listed.path if listed.path in same else same[0]]
            return origin
    return None


def _stamp(listed: Listed) -> str:
    try:
        return identity.stamp(listed.source)
    except OSError:
        return ""
