"""Measure the kernel machine on data with a train/test split, and print Markdown tables.

Test sets are the queries and training sets the database. Figures are percentages, averaged over
the seeds.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import spdjax
from spdjax import data, encoders, metrics
from spdjax.cli.parser import positive
from spdjax.distances import Hamming

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "without the mean frame": {"keep_mean": False},
    "linear kernel": {"sharpness": 0.001},
    "untrained classifier": {"learning_rate": 1e-9},
    "class bits only": {"class_bits": 64},
    "content bits only": {"class_bits": 0},
}
Table = Iterator[list[Any]]


def scores(sets: data.Sets, seeds: int, **settings: Any) -> np.ndarray:
    """The accuracy of `predict`, that of the nearest code, and the mAP."""
    train, test = sets.split()
    results = []
    for seed in range(seeds):
        hasher = spdjax.fit(train, seed=seed, **settings)
        index = spdjax.Index(hasher)
        index.add(train, labels=train.labels)
        distances = hasher.query(test).to(index.codes)
        guesses = hasher.predict(test), index.classify(test, 1)
        accuracies = [metrics.accuracy(guess, np.asarray(test.labels)) for guess in guesses]
        results.append([*accuracies, _map(distances, test, train)])
    return np.mean(results, 0)


def accuracy(sets: data.Sets, seeds: int) -> Table:
    from experiments import peers

    yield ["Method", "Accuracy", "Nearest code", "mAP"]
    yield ["kernel machine", *scores(sets, seeds)]
    for name, right, precision in peers.scores(*sets.split()):
        yield [name, right, "", precision]


def ablation(sets: data.Sets, seeds: int) -> Table:
    yield ["Variant", "Accuracy", "Nearest code", "mAP"]
    for name, settings in VARIANTS.items():
        yield [name, *scores(sets, seeds, **settings)]


def lengths(sets: data.Sets, seeds: int) -> Table:
    yield ["Bits", "mAP"]
    for bits in (16, 32, 64, 128, 256):
        yield [bits, scores(sets, seeds, bits=bits)[2]]


def unseen(sets: data.Sets, seeds: int) -> Table:
    """For each third of the classes, train on the others and search within it."""
    thirds = np.unique(np.asarray(sets.labels), return_inverse=True)[1] % 3
    results: dict[str, list[float]] = {}
    for third, seed in np.ndindex(3, seeds):
        train = sets.take(thirds != third).split()[0]
        database, queries = sets.take(thirds == third).split()
        itq = encoders.ITQ.fit(jax.random.key(seed), data.log_covariances(train), 64)
        methods = {"ITQ on log-covariances": lambda s, itq=itq: itq.encode(data.log_covariances(s))}
        for name in ("default", "class bits only", "content bits only"):
            methods[name] = spdjax.fit(train, seed=seed, **VARIANTS[name]).encode
        for name, encode in methods.items():
            distances = Hamming(encode(queries)).to(encode(database))
            results.setdefault(name, []).append(_map(distances, queries, database))
    yield ["Method", "mAP on unseen classes"]
    yield from ([name, np.mean(values)] for name, values in results.items())


def _map(distances: Any, queries: data.Sets, database: data.Sets) -> float:
    return float(metrics.mean_average_precision(distances, queries.labels, database.labels))


def main(arguments: list[str] | None = None) -> None:
    tables = {table.__name__: table for table in (accuracy, ablation, lengths, unseen)}
    parser = argparse.ArgumentParser(prog="python -m experiments.recipe", description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=positive, default=3)
    options = parser.parse_args(arguments)
    for number, row in enumerate(tables[options.table](data.load(options.data), options.seeds)):
        cells = [f"{100 * cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(
            f"| {' | '.join(cells)} |" + ("" if number else f"\n{'|---' * len(row)}|"), flush=True
        )


if __name__ == "__main__":
    main()
