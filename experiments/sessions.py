"""Classify a later session of EEG from earlier ones, with and without recentring by session.

Recentring uses the test session's matrices, and never its labels. Figures are percentages.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from spdjax import data
from spdjax.estimators import MDM, Recenter, SPDHashClassifier, TangentSpace

METHODS: dict[str, Callable[[], Any]] = {
    "Kernel machine": SPDHashClassifier,
    "MDM": MDM,
    "Tangent space, shrinkage LDA": lambda: make_pipeline(
        TangentSpace(), LinearDiscriminantAnalysis("lsqr", "auto")
    ),
}


class Subject(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    session: np.ndarray
    is_train: np.ndarray


def subjects(path: Path) -> dict[str, Subject]:
    """From an .npz with the columns below, or from one subject's sets, split by session."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            who, *columns = (file[key] for key in ("subject", "X", "y", "session", "is_train"))
        return {str(name): Subject(*(c[who == name] for c in columns)) for name in np.unique(who)}
    train, test = data.load(path).split()
    x = np.concatenate([data.covariances(train), data.covariances(test)])
    y = np.concatenate([np.asarray(train.labels), np.asarray(test.labels)])
    is_train = np.arange(len(x)) < len(train)
    return {path.stem: Subject(x, y, is_train, is_train)}


def accuracies(subject: Subject) -> list[float]:
    """Each method's accuracy on the matrices as they are, and then on the recentred ones."""
    x, y, train = subject.x.astype(float), subject.y, subject.is_train.astype(bool)
    recentred = Recenter().fit_transform(x, domains=subject.session)
    return [
        make().fit(matrices[train], y[train]).score(matrices[~train], y[~train])
        for matrices in (x, recentred)
        for make in METHODS.values()
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.sessions", description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    table = {name: accuracies(s) for name, s in subjects(parser.parse_args(arguments).data).items()}
    if len(table) > 1:
        table["Mean"] = np.mean(list(table.values()), 0).tolist()
    header = ["Subject", *METHODS, *(f"{name}, recentred" for name in METHODS)]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, row in table.items():
        print(f"| {name} | {' | '.join(f'{100 * cell:.1f}' for cell in row)} |")


if __name__ == "__main__":
    main()
