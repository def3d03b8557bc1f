"""The commands that use a trained model: `classify` and `evaluate`."""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spdjax import archive
from spdjax.archive.models import with_features
from spdjax.cli.notes import note
from spdjax.cli.outputs import Output, Result, counted
from spdjax.cli.train import seen_by
from spdjax.data.conforming import check_lengths
from spdjax.data.training import MissingLabels
from spdjax.features import Extractor
from spdjax.progress import track
from spdjax.report.evaluation import Evaluation, evaluate
from spdjax.report.pages import write_evaluation
from spdjax.report.text import printable, shortened, table
from spdjax.threads import slices
from spdjax.train import SetHasher

_PART = 1024  # sets between two steps of a progress bar


def run_classify(options: argparse.Namespace) -> Result:
    model = _load_model(options)
    sets = _load_for(model, options, options.data, labelled=False)
    parts = slices(len(sets), _PART)
    rows: list[tuple[str, Any, float, bool]] = []
    for part in track(parts, "Classifying", options.progress and len(parts) > 1):
        labels, probabilities, _, unfamiliar = model.answers(sets.take(part))
        columns = sets.names[part], labels, probabilities.max(-1), unfamiliar
        rows += zip(*(column.tolist() for column in columns), strict=True)
    keys = "name", "label", "probability", "unfamiliar"
    results = [dict(zip(keys, row, strict=True)) for row in rows]
    listing = [
        (f"unfamiliar (nearest: {label})", "", shortened(name))
        if unfamiliar
        else (label, f"{probability:.1%}", shortened(name))
        for name, label, probability, unfamiliar in rows
    ]
    return {"results": results}, table(listing, ["label", "probability", "set"])


def run_evaluate(options: argparse.Namespace) -> Result:
    model = _load_model(options)
    weights = model.preprocessing.name if isinstance(model.preprocessing, Extractor) else None
    read = filter(None, [options.model, options.data, options.database, weights])
    page = options.report and Output(options.report, options.force, read)
    sets = _load_for(model, options, [options.data], labelled=True)
    seen = seen_by(model, sets)
    is_train = seen if sets.is_train is None else sets.is_train
    is_query = np.ones(len(sets), bool) if is_train is None or is_train.all() else ~is_train
    queries, database = sets, None
    if not is_query.all():
        queries, database = sets.take(is_query), sets.take(~is_query)
    if options.database:
        database = _load_for(model, options, [options.database], labelled=True)
    evaluation = evaluate(model, queries, database)

    summary = f"{options.model.name} on {options.data}, in {model.bits}-bit codes."
    if seen is None and sets.is_train is None:
        summary += " Any of these sets that the model was trained on flatter the figures."
    elif seen is not None and (leaked := int(seen[is_query].sum())):
        summary += (
            f" The model was trained on {leaked:,} of the {len(queries):,} queries, which flatters "
            "the figures: give it other sets, or train with --holdout."
        )
    if unknown := evaluation.classes[len(model.classes) :]:
        summary += (
            f" The model never learned {counted(len(unknown), 'label')} of the queries, such as "
            f"{unknown[0]!r}, and gets those wrong."
        )
    if page:
        page.write(write_evaluation, evaluation, summary)
    return result(evaluation, summary)


def result(evaluation: Evaluation, summary: str) -> Result:
    """The headline figures, and the accuracy of each class."""
    totals, hits = evaluation.confusion.sum(1), np.diag(evaluation.confusion)
    classes = zip(evaluation.classes, totals, hits, strict=True)
    rows = [(name, total, f"{hit / total:.1%}") for name, total, hit in classes if total]
    score = evaluation.mean_average_precision
    skipped = len(evaluation.queries) if score is None else score.skipped
    if skipped:
        summary += f" mAP leaves out {counted(skipped, 'set')} with no classmate to find."
    record = {
        "summary": summary,
        "accuracy": evaluation.accuracy,
        "map": score,
        "calibration": evaluation.calibration._asdict(),
        "unfamiliar": evaluation.unfamiliar,
        "queries": len(evaluation.queries),
        "database": None if evaluation.database is None else len(evaluation.database),
        "skipped": skipped,
        "classes": evaluation.classes,
        "confusion": evaluation.confusion.tolist(),
    }
    tables = table(rows, ["class", "queries", "accuracy"]), table(evaluation.figures().items())
    return record, "\n\n".join([printable(summary), *tables])


def _load_model(options: argparse.Namespace) -> SetHasher:
    """The model in a model file or inside an index, with its weights where `--features` says."""
    model = archive.load_model(options.model)
    if not isinstance(model, SetHasher):
        raise ValueError(f"{options.model} holds no trained model: make one with 'spdjax train'")
    return model if options.features is None else with_features(model, options.features)


def _load_for(
    model: SetHasher, options: argparse.Namespace, paths: list[Path], labelled: bool
) -> Any:
    """Read sets as the model's training data was read. With `labelled`, they must have labels."""
    sets = model.read(paths, labelled=labelled, progress=options.progress, note=note)
    if labelled and sets.labels is None:
        raise MissingLabels(paths[0])
    if not model.network.reads_pictures:
        check_lengths(sets, note)
    # Absolute names identify a set, and find its thumbnail, from any working folder.
    return replace(sets, names=np.array([os.path.abspath(name) for name in sets.names]))  # noqa: PTH100
