"""Bring an archive into step with the files that were found: the work of `add` and `update`."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from spdjax.archive import plans, roots, scanning
from spdjax.archive.catalogue import Catalogue
from spdjax.archive.indexing import Run
from spdjax.archive.listing import Listed, Skipped, is_unreachable, listing, nothing_to_index
from spdjax.archive.team import Team
from spdjax.data.sources import Note


class Changes(NamedTuple):
    """What an `add` or an `update` did. The numbers count sets."""

    added: int
    updated: int  # read again, because their files had changed
    moved: int
    removed: int
    unchanged: int
    sets: int  # in the archive afterwards
    skipped: list[Skipped]


def followed(catalogue: Catalogue, note: Note | None) -> tuple[list[Listed], list[Skipped]]:
    """What is now in the archive's folders, and at the paths that were indexed by themselves."""
    places, used = catalogue.head.roots, set()
    singles: dict[str, None] = {}
    for entry in (entry for entry in catalogue.entries() if entry.root):
        used.add(entry.root)
        if not places[entry.root][1]:
            singles[catalogue.path(entry)] = None
    for path in (places[key][0] for key in used if _is_missing(Path(places[key][0]))):
        raise OSError(
            f"{path} is missing or empty, so nothing was changed: mount it, or give its new place "
            "to 'spdjax index --add', or drop its sets with 'spdjax remove'"
        )
    paths = [*(path for path, is_followed in places.values() if is_followed), *singles]
    return listing(filter(os.path.exists, paths), note)


def follow(
    run: Run,
    found: list[Listed],
    skipped: list[Skipped],
    *,
    updating: bool = False,
    team: Team | None = None,
) -> Changes:
    """Follow moves, read what is new, and if `updating`, drop what is gone."""
    file = run.file
    unreachable = {name for name, _ in skipped if is_unreachable(name)}

    def is_gone(path: str) -> bool:
        return not roots.above(path, unreachable) and (updating or not Path(path).exists())

    def planned(found: list[Listed]) -> tuple[plans.Plan, dict[str, str]]:
        if not file.exists():
            return plans.Plan({}, set(), found), {}
        with file.reading() as catalogue:
            return plans.plan(catalogue, found, is_gone, updating), _paths_by_name(catalogue)

    def prepare() -> None:
        with file.writing() as catalogue:
            plan.apply(catalogue)
            catalogue.head.building = run.building or catalogue.head.building

    plan, before = planned(found)
    if team:
        for shard in team.shards(file.path, prepare):
            file.replace = False
            run.index(planned(found[shard])[0].unread)
    else:
        if plan.kept or plan.gone:
            prepare()
        run.index(plan.unread)
    skipped = sorted(skipped + run.skipped)
    if not file.exists():
        raise nothing_to_index(skipped)
    with file.writing() as catalogue:
        scanning.learn_if_due(catalogue, None if updating else run.added)
        catalogue.forget(lambda path: not Path(path).exists())
        catalogue.head.building = []
        after = _paths_by_name(catalogue)
    return _changes(plan, before, after, skipped)


def _is_missing(path: Path) -> bool:
    """A disk that is not mounted leaves either no folder or an empty one."""
    return not any(path.glob("[!.]*")) if path.is_dir() else not path.exists()


def _paths_by_name(catalogue: Catalogue) -> dict[str, str]:
    return {name: path for name, _, path in map(catalogue.member, catalogue.entries())}


def _changes(
    plan: plans.Plan, before: dict[str, str], after: dict[str, str], skipped: list[Skipped]
) -> Changes:
    """Count only what this run was to do, since other writers may have been at work too."""
    kept = {
        new.path: "unchanged" if new.path == old else "moved" for old, (new, _) in plan.kept.items()
    }
    read = {listed.path for listed in plan.unread}
    counts = Counter(kept[path] for path in after.values() if path in kept)
    for name, path in after.items():
        if path in read:
            counts["updated" if name in before and path not in plan.kept else "added"] += 1
    for name, path in before.items():
        lost = path in plan.gone or path in kept or (path in read and name not in after)
        counts["removed"] += lost and path not in plan.kept
    return Changes(*(counts[name] for name in Changes._fields[:5]), len(after), skipped)  # type: ignore[call-arg,arg-type]
