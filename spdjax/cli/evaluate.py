"""Measure a model's accuracy and retrieval on labelled sets.

  spdjax evaluate model.spdjax clips/ --report report.html

Test sets are classified, and ranked against the training sets. In data with no train/test split,
the test sets are those that the model was not trained on. If no training sets are among the data,
each set is ranked against --database, or else against the others.
"""

import argparse
from pathlib import Path

import numpy as np

from spdjax import report
from spdjax.cli import inputs, splits
from spdjax.cli.outputs import Output, Result, add_report, counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model from 'spdjax train', or an index")
    parser.add_argument("data", type=Path, help=inputs.DATA_HELP)
    parser.add_argument("--database", type=Path, metavar="DATA", help="labelled sets to rank")
    add_report(parser)


def run(options: argparse.Namespace) -> Result:
    read = filter(None, [options.model, options.data, options.database])
    page = options.report and Output(options.report, options.force, read)
    model = inputs.load_model(options.model)
    sets = inputs.load_for(model, [options.data], labelled=True)
    seen = splits.seen_by(model, sets)
    is_train = seen if sets.is_train is None else sets.is_train
    is_query = np.ones(len(sets), bool) if is_train is None or is_train.all() else ~is_train
    queries, database = (
        (sets, None) if is_query.all() else (sets.take(is_query), sets.take(~is_query))
    )
    if options.database:
        database = inputs.load_for(model, [options.database], labelled=True)
    evaluation = report.evaluate(model, queries, database)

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
        page.write(lambda path: report.write_evaluation(path, evaluation, summary))
    return result(evaluation, summary)


def result(evaluation: report.Evaluation, summary: str) -> Result:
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
        "queries": len(evaluation.queries),
        "database": None if evaluation.database is None else len(evaluation.database),
        "skipped": skipped,
        "classes": evaluation.classes,
        "confusion": evaluation.confusion.tolist(),
    }
    tables = (
        report.table(rows, ["class", "queries", "accuracy"]),
        report.table(evaluation.figures().items()),
    )
    return record, "\n\n".join([report.printable(summary), *tables])
