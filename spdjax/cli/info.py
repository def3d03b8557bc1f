"""`spdjax info`: describe a model, an index, or how some data is read."""

import argparse
from collections import Counter
from dataclasses import fields
from typing import Any

import numpy as np

from spdjax import data
from spdjax.archive import Archive
from spdjax.cli.notes import note
from spdjax.cli.outputs import Result
from spdjax.data.sources import is_data
from spdjax.report.text import table
from spdjax.search import Index
from spdjax.storage import is_archive, load
from spdjax.train import SetHasher

_MOST_LISTED = 20


def run_info(options: argparse.Namespace) -> Result:
    path = options.path
    if is_data(path):
        record = _data(data.load(path, labelled=None, progress=options.progress, note=note))
    else:
        record = _archive(Archive(path)) if is_archive(path) else _saved(load(path, mmap=True))
        record["bytes"] = path.stat().st_size
    rows = [(name.replace("_", " "), _readable(value)) for name, value in record.items()]
    return record, table(row for row in rows if row[1])


def _data(sets: data.Sets) -> dict[str, Any]:
    record: dict[str, Any] = {"kind": "data", "sets": len(sets), "features": sets.features}
    if isinstance(sets, data.ImageSets):
        record["frames"] = {"fewest": int(sets.lengths.min()), "most": int(sets.lengths.max())}
    if sets.is_train is not None:
        record["split"] = {"train": int(sets.is_train.sum()), "test": int((~sets.is_train).sum())}
    return record | {"labels": _counts(sets.labels)}


def _archive(archive: Archive) -> dict[str, Any]:
    archive.check()
    labels, model = [member.label or "" for member in archive.sets()], archive.model
    index = {"kind": "index", "sets": len(labels), "labels": _counts(labels)}
    return _saved(model) | {"preprocessing": _settings(model.preprocessing)} | index


def _saved(saved: Any) -> dict[str, Any]:
    if isinstance(saved, Index):
        model = _saved(saved.encoder) if saved.encoder else {}
        return model | {"kind": "index", "sets": len(saved), "labels": _counts(saved.labels)}
    if not isinstance(saved, SetHasher):
        return {"kind": type(saved).__name__}
    return {
        "kind": "model",
        "recipe": saved.settings.get("recipe"),
        "features": saved.network.width,
        "bits": saved.bits,
        "classes": np.asarray(saved.classes).tolist(),
        "epochs": len(saved.history["loss"]),
        "preprocessing": _settings(saved.preprocessing),
    }


def _settings(record: Any) -> dict[str, Any] | None:
    return record and {f.name: getattr(record, f.name) for f in fields(record) if f.repr}


def _counts(labels: Any) -> dict[str, int]:
    return dict(Counter(str(label) for label in (() if labels is None else labels) if label != ""))


def _readable(value: Any) -> str:
    match value:
        case dict():
            shown = {name: item for name, item in value.items() if item not in (None, False)}
            return _readable([f"{name}: {_readable(item)}" for name, item in shown.items()])
        case list() if len(value) > _MOST_LISTED:
            return f"{_readable(value[:_MOST_LISTED])}, and {len(value) - _MOST_LISTED} more"
        case list():
            return ", ".join(map(str, value))
        case tuple():
            return "×".join(map(str, value))
        case True:
            return "yes"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
