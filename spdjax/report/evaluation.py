"""How well a model classifies labelled sets, and how well its codes retrieve them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from spdjax import codes, data, metrics
from spdjax.archive import Answer, Match
from spdjax.distances import Hamming
from spdjax.search import Index
from spdjax.train import SetHasher

_EXAMPLES, _MATCHES = 24, 8


@dataclass(frozen=True)
class Evaluation:
    queries: data.Sets
    database: data.Sets | None  # None where each query is ranked against the others
    accuracy: float
    calibration: metrics.Calibration
    unfamiliar: int  # how many queries are unlike the training sets
    mean_average_precision: metrics.Score | None  # None if no query has a classmate to find
    classes: list[str]
    confusion: np.ndarray  # counts, by true class and then predicted
    precision: np.ndarray
    recall: np.ndarray
    bit_balance: np.ndarray  # the fraction of the database's codes that set each bit
    history: dict[str, np.ndarray]
    examples: list[tuple[Answer, str]]  # some queries with their matches, and their predictions

    def figures(self) -> dict[str, str]:
        """The headline figures, as people read them."""
        others = "the other queries" if self.database is None else f"{len(self.database):,} sets"
        score = self.mean_average_precision
        return {
            "Accuracy": f"{self.accuracy:.1%}",
            "mAP": "none" if score is None else f"{score:.1%}",
            "Mean confidence": f"{self.calibration.mean_confidence:.1%}",
            "Calibration error": f"{self.calibration.error:.1%}",
            "Unfamiliar": f"{self.unfamiliar / len(self.queries):.1%}",
            "Queries": f"{len(self.queries):,} sets",
            "Database": others,
        }


def evaluate(hasher: SetHasher, queries: data.Sets, database: data.Sets | None) -> Evaluation:
    """Classify the `queries`, and rank the `database` for each. With None, rank the queries."""
    searched = queries if database is None else database
    if queries.labels is None or searched.labels is None:
        raise ValueError("only labelled sets can be evaluated")
    answers = hasher.answers(queries)
    true, predicted = np.array(_texts(queries.labels)), np.array(_texts(answers.labels))
    labels, names = _texts(searched.labels), _names(searched)
    index = Index(hasher)
    index.add(searched, np.arange(len(searched)), labels)
    encoded = index.codes if database is None else codes.from_signs(answers.features)
    score, precision, recall = None, np.zeros(0), np.zeros(0)
    sizes, alone = Counter(labels), database is None
    if any(sizes[label] > alone for label in true):
        retrieval = index.distances(Hamming(encoded)), true, index.labels
        score = metrics.mean_average_precision(*retrieval, leave_one_out=alone)
        precision, recall = metrics.precision_recall_curve(*retrieval, leave_one_out=alone)

    classes = list(dict.fromkeys([*_texts(hasher.classes), *true.tolist()]))
    places = {name: place for place, name in enumerate(classes)}
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, tuple([places[name] for name in side] for side in (true, predicted)), 1)

    rows = _example_rows(true == predicted)
    nearest = index.search(Hamming(encoded[rows]), min(_MATCHES + alone, len(index)))
    query_names, examples = _names(queries), []
    for row, distances, found in zip(rows, *(each.tolist() for each in nearest), strict=True):
        matches = [
            Match(names[n], labels[n], bits, None, None, False)
            for n, bits in zip(found, distances, strict=True)
            if not alone or n != row
        ]
        answer = Answer(query_names[row], str(true[row]), None, None, matches[:_MATCHES])
        examples.append((answer, str(predicted[row])))
    return Evaluation(
        queries,
        database,
        metrics.accuracy(predicted, true),
        metrics.calibration(answers.probabilities.max(-1), true == predicted),
        int(answers.unfamiliar.sum()),
        score,
        classes,
        confusion,
        precision,
        recall,
        codes.unpack(index.codes, hasher.bits).mean(0),
        hasher.history,
        examples,
    )


def _texts(column: Any) -> list[str]:
    """A column as text, so that the label 1 equals the folder "1"."""
    return [*map(str, column)]


def _names(sets: data.Sets) -> list[str]:
    return _texts(range(len(sets)) if sets.names is None else sets.names)


def _example_rows(right: np.ndarray) -> np.ndarray:
    """Queries from all over the data, with right and wrong ones taking turns while both last."""
    rows = np.random.default_rng(0).permutation(len(right))
    turn = np.where(right[rows], np.cumsum(right[rows]), np.cumsum(~right[rows]) + 0.5)
    return rows[np.argsort(turn)[:_EXAMPLES]]
