"""The commands on an index: `index`, `search`, `duplicates`, `update`, `list` and `remove`."""

import argparse
import os
from pathlib import Path
from typing import Any

import jax

from spdjax import storage
from spdjax.archive import Answer, Archive, Changes, Team, load_model
from spdjax.cli.notes import note
from spdjax.cli.outputs import Output, Result, counted, refuse_input
from spdjax.data.sources import is_data
from spdjax.report import pages
from spdjax.report.text import moment, printable, shortened, table


def join(options: argparse.Namespace) -> None:
    """Start JAX's distributed runtime, if the options or JAX's own variable ask for it."""
    address = options.coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS")
    if not address and (options.processes or options.process_id):
        raise ValueError("several processes need --coordinator HOST:PORT")
    if address and not jax.distributed.is_initialized():
        if options.processes and (options.process_id or 0) >= options.processes:
            raise ValueError(f"--process-id must be below --processes, {options.processes}")
        jax.distributed.initialize(
            address, options.processes, options.process_id, coordinator_bind_address=address
        )


def run_index(options: argparse.Namespace) -> Result:
    first, *others = options.paths
    has_model = bool(others) and first.is_file() and not is_data(first)
    paths = others if has_model else options.paths
    read = filter(None, [*(paths if options.add else options.paths), options.features])
    storage.check_writable(options.index)
    refuse_input(options.index, read)

    model = load_model(first) if has_model else None
    resuming = _opened(options, model).is_unfinished(paths)
    Output(options.index, options.add or options.force or resuming, (), "--add or --force")
    replace = options.force and not resuming
    existed = options.index.exists() and not replace
    archive = _opened(options, model, replace)
    owns_process = options.owns_process or bool(options.coordinator)
    changes = archive.add(paths, Team(owns_process) if jax.process_count() > 1 else None)

    updated = changes.updated + changes.unchanged  # all that it already had
    record: dict[str, Any] = {"index": str(options.index), "added": changes.added}
    record |= {"updated": updated, "moved": changes.moved, "sets": changes.sets}
    text = f"Wrote {printable(options.index)}, with {counted(changes.sets, 'set')}"
    return _result(record, f"{text}{f': {_told(changes)}' * existed}.", changes)


def run_search(options: argparse.Namespace) -> Result:
    archive = _opened(options)
    page = _report(options, archive, *options.query)
    answers = archive.search(options.query, options.k)
    if page:
        summary = f"{options.index.name}: {counted(len(archive), 'set')}."
        page.write(pages.write_search, answers, summary, archive.model.preprocessing)
    results = [
        {"query": each.query, "label": each.label, "matches": [m._asdict() for m in each.matches]}
        for each in answers
    ]
    return {"results": results}, "\n\n".join(map(_listing, answers))


def run_duplicates(options: argparse.Namespace) -> Result:
    archive = _opened(options)
    page = _report(options, archive)
    groups = archive.duplicates()
    summary = f"{counted(len(groups), 'group')} of copies among {counted(len(archive), 'set')}."
    if page:
        heading = f"{options.index.name}: {summary}"
        page.write(pages.write_duplicates, groups, heading, archive.model.preprocessing)
    names = [[match.name for match in group] for group in groups]
    lists = ("\n".join(printable(shortened(name)) for name in group) for group in names)
    return {"groups": names}, "\n\n".join([*lists, summary])


def run_update(options: argparse.Namespace) -> Result:
    changes = _opened(options).update()
    text = f"{printable(options.index)} has {counted(changes.sets, 'set')}: {_told(changes)}."
    return _result({"index": str(options.index), **changes._asdict()}, text, changes)


def run_list(options: argparse.Namespace) -> Result:
    sets = _opened(options).sets()
    lines = [printable(shortened(member.name)) for member in sets]
    record = {"sets": [{"name": member.name, "label": member.label} for member in sets]}
    return record, "\n".join(lines)


def run_remove(options: argparse.Namespace) -> Result:
    archive = _opened(options)
    removed, left = archive.remove(options.names), len(archive)
    text = f"Removed {counted(removed, 'set')} from {printable(options.index)}, leaving {left:,}."
    return {"index": str(options.index), "removed": removed, "sets": left}, text


def _opened(options: argparse.Namespace, model: Any = None, replace: bool = False) -> Archive:
    settings = {"features": options.features, "progress": options.progress, "note": note}
    return Archive(options.index, model, replace=replace, **settings)


def _report(options: argparse.Namespace, archive: Archive, *inputs: Path) -> Output | None:
    """The page to write, if one is asked for. It may not overwrite an indexed file either."""
    if not options.report:
        return None
    page = Output(options.report, options.force, [options.index, *inputs])
    if options.report.exists():
        refuse_input(options.report, {member.path for member in archive.sets()})
    return page


def _told(changes: Changes) -> str:
    """The counts that are not zero, as in "2 added, 1 moved"."""
    kinds = "added", "updated", "moved", "removed", "unchanged"
    counts = [f"{count:,} {kind}" for kind in kinds if (count := getattr(changes, kind))]
    return ", ".join(counts) or "nothing changed"


def _result(record: dict[str, Any], text: str, changes: Changes) -> Result:
    """The result of `index` or `update`, with all that was skipped."""
    lines = [printable(f"Skipped {shortened(name)}: {reason}") for name, reason in changes.skipped]
    skipped = [each._asdict() for each in changes.skipped]
    return record | {"skipped": skipped}, "\n".join([*lines, text])


def _listing(answer: Answer) -> str:
    matches = answer.matches
    columns = {
        "rank": [str(place + 1) for place in range(len(matches))],
        "distance": [
            f"{m.distance:{'.3f' if isinstance(m.distance, float) else ''}}" for m in matches
        ],
        "copy": ["yes" * match.copy for match in matches],
        "moment": [moment(match.start, match.end) for match in matches],
        "label": [match.label or "" for match in matches],
        "set": [shortened(match.name) for match in matches],
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    rows = zip(*shown.values(), strict=True)
    return f"Nearest to {printable(shortened(answer.query))}:\n{table(rows, list(shown))}"
