"""`spdjax info`: describe a model, an index, or how some data is read."""

import argparse
import dataclasses
import functools
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from spdjax import data
from spdjax.archive import Archive
from spdjax.cli.notes import note
from spdjax.cli.outputs import Result
from spdjax.data.conforming import with_clear_labels
from spdjax.data.finding import is_data
from spdjax.report.text import table
from spdjax.search import Index
from spdjax.storage import is_archive, load
from spdjax.train import SetHasher

_MOST_LISTED = 20


def run(options: argparse.Namespace) -> Result:
    if is_data(options.path):
        record = _data(options.path)
    elif is_archive(options.path):
        record = _archive(Archive(options.path)) | {"bytes": options.path.stat().st_size}
    else:
        record = _saved(load(options.path, mmap=True)) | {"bytes": options.path.stat().st_size}
    rows = [(name.replace("_", " "), _readable(value)) for name, value in record.items()]
    return record, table(row for row in rows if row[1])


def _data(path: Path) -> dict[str, Any]:
    read = functools.partial(data.load, path, progress=sys.stderr.isatty(), note=note)
    sets = with_clear_labels(read, note)
    record: dict[str, Any] = {"kind": "data", "sets": len(sets), "features": sets.features}
    if isinstance(sets, data.ImageSets):
        record["frames"] = {"fewest": int(sets.lengths.min()), "most": int(sets.lengths.max())}
    if sets.is_train is not None:
        record["split"] = {"train": int(sets.is_train.sum()), "test": int((~sets.is_train).sum())}
    return record | {"labels": _counts(sets.labels)}


def _archive(archive: Archive) -> dict[str, Any]:
    archive.check()
    labels, model = [member.label or "" for member in archive.sets()], archive.model
    record = {"preprocessing": model.preprocessing and dataclasses.asdict(model.preprocessing)}
    return (
        _saved(model) | record | {"kind": "index", "sets": len(labels), "labels": _counts(labels)}
    )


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
        "preprocessing": saved.preprocessing and dataclasses.asdict(saved.preprocessing),
    }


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
