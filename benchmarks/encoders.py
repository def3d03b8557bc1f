"""Fitting and encoding at 64 bits, beside Faiss, with each side's share of the true 10 nearest."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import jax
import numpy as np

from benchmarks.timing import Options, Row, measure, timed
from experiments.hashing.problem import Problem, load, true_neighbors
from spdjax import Index, encoders, metrics

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
TRAINING_ROWS = 20_000

# "np" turns off Faiss's polysemous training, which is slow and changes no distance.
# "_256" keeps as many directions as our OPQ does.
PEERS = {
    encoders.PQ: ["PQ8np"],
    encoders.ITQ: ["ITQ64,LSH"],
    encoders.OPQ: ["OPQ8,PQ8np", "OPQ8_256,PQ8np"],
}


def rows(options: Options) -> Iterator[Row]:
    for name, problem in _problems(options):
        neighbors = true_neighbors(problem.database, problem.queries, 10)
        wide = problem.database.shape[1] > 256
        for method, factories in PEERS.items():
            if not (options.quick and method is encoders.OPQ):
                yield from _compare(method, factories[: 1 + wide], name, problem, neighbors)


def _compare(
    method: Any, factories: list[str], name: str, problem: Problem, neighbors: np.ndarray
) -> Iterator[Row]:
    database, train = problem.database, problem.database[:TRAINING_ROWS]
    *fitting, encoder = measure(lambda: method.fit(jax.random.key(0), train, bits=64))
    *encoding, codes = measure(lambda: encoder.encode(database))
    index = Index(encoder)
    index.add_codes(codes)
    recall = metrics.neighbor_recall(index.search(problem.queries, 10)[1], neighbors)
    for factory in factories:

        def fit(factory: str = factory) -> Any:
            peer = faiss.index_factory(train.shape[1], factory)
            peer.train(train)
            return peer

        slow = method is encoders.OPQ  # so it runs once
        fit_seconds, *_, peer = timed(fit) if slow else measure(fit)
        encode_seconds = measure(partial(peer.sa_encode, database))[0]
        peer.add(database)
        peer_recall = metrics.neighbor_recall(peer.search(problem.queries, 10)[1], neighbors)
        note = f"recall {recall:.3f}, Faiss {peer_recall:.3f}"
        for work, data, (seconds, first), peer_seconds in (
            ("fit", train, fitting, fit_seconds),
            ("encode", database, encoding, encode_seconds),
        ):
            title = f"{method.__name__} {work}, {len(data):,} × {data.shape[1]} {name}"
            yield Row(title, seconds, first, f"Faiss {factory}", peer_seconds, note)


def _problems(options: Options) -> Iterator[tuple[str, Problem]]:
    if FASHION_MNIST.is_dir():
        name, (_, database, queries) = "Fashion-MNIST", load(FASHION_MNIST, queries=1000)
        database, queries = (x / np.float32(255) for x in (database, queries))
    else:
        rng = np.random.default_rng(0)
        hidden, mixing = (rng.standard_normal(s, np.float32) for s in ((61_000, 40), (40, 784)))
        name, (queries, database) = "synthetic", np.split(np.tanh(hidden @ mixing / 6), [1000])
    yield name, Problem(database, database, queries)
    if options.data and not options.quick:
        sift = load(options.data / "sift" / "base.bvecs", queries=1000)
        yield "SIFT", Problem(*(x.astype(np.float32) for x in sift))
