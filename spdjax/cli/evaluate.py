"""`spdjax evaluate`: measure a model's accuracy and retrieval on labelled sets."""

import argparse

import numpy as np

from spdjax.cli import inputs, splits
from spdjax.cli.outputs import Output, Result, counted
from spdjax.report.evaluation import Evaluation, evaluate
from spdjax.report.page import write_evaluation
from spdjax.report.text import printable, table


def run(options: argparse.Namespace) -> Result:
    model = inputs.load_model(options)
    read = filter(None, [options.model, options.data, options.database, *inputs.weights_of(model)])
    page = options.report and Output(options.report, options.force, read)
    sets = inputs.load_for(model, [options.data], labelled=True)
    seen = splits.seen_by(model, sets)
    is_train = seen if sets.is_train is None else sets.is_train
    is_query = np.ones(len(sets), bool) if is_train is None or is_train.all() else ~is_train
    queries, database = (
        (sets, None) if is_query.all() else (sets.take(is_query), sets.take(~is_query))
    )
    if options.database:
        database = inputs.load_for(model, [options.database], labelled=True)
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
        page.write(lambda path: write_evaluation(path, evaluation, summary))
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
    tables = (
        table(rows, ["class", "queries", "accuracy"]),
        table(evaluation.figures().items()),
    )
    return record, "\n\n".join([printable(summary), *tables])
