"""The baselines at AFEW's width, beside their formulas in NumPy, SciPy and pyRiemann."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from pyriemann.geometry.base import logm
from pyriemann.geometry.distance import pairwise_distance
from pyriemann.geometry.geodesic import geodesic_riemann
from sklearn.metrics.pairwise import euclidean_distances

from benchmarks.timing import Options, Row, compare
from experiments.experiment import Shape, resplit, synthesise
from spdjax import baselines, data

Predictor = Callable[[np.ndarray], np.ndarray]  # from matrices to labels

_METRICS: list[tuple[Any, str]] = [("airm", "riemann"), ("stein", "logdet")]
_LITERAL = "pyRiemann's logarithms, then NumPy and SciPy"


def rows(options: Options) -> Iterator[Row]:
    count = 8 if options.quick else 24
    if options.data is None:
        source, sets = "synthetic", synthesise(Shape(count, count, 2, 400, 40))
    else:
        clips = data.load(options.data / "hockey")
        chosen = clips.take(np.linspace(0, len(clips) - 1, 2 * count, dtype=int))
        source, sets = "hockey", resplit(chosen, 0.5, 0)
    train, test = sets.split()
    x, queries, labels = data.covariances(train), data.covariances(test), np.asarray(train.labels)
    subject = f"{count} sets of 400 features: {source}"

    def predicting(name: str, model: baselines.Baseline, peer: str, theirs: Predictor) -> Row:
        peers = {peer: partial(theirs, queries)}
        return compare(
            f"{name}'s `predict`, {subject}", partial(model.predict, test), peers, _agree
        )

    fits: dict[str, tuple[Callable[[], baselines.Baseline], Callable[[], Predictor]]] = {
        "CDL": (partial(baselines.CDL.fit, train), partial(_cdl, x, labels)),
        "RMML": (partial(baselines.RMML.fit, train, t=0.5), partial(_rmml, x, labels, 0.5)),
    }
    for name, (ours, theirs) in fits.items():
        yield compare(f"{name}'s `fit`, {subject}", ours, {_LITERAL: theirs}, lambda *_: None)
        yield predicting(name, ours(), _LITERAL, theirs())
    for metric, peer in _METRICS[: 1 if options.quick else 2]:
        name = f"SPDML ({metric})"
        fit = partial(baselines.SPDML.fit, train, metric=metric, width=20)
        graph = {"pyRiemann": partial(pairwise_distance, x, metric=peer)}
        yield compare(f"{name}'s `fit`, {subject}", fit, graph, _graph_only)
        model = fit()
        yield predicting(name, model, "pyRiemann", partial(_spdml, model, peer))


def _agree(ours: np.ndarray, theirs: np.ndarray) -> str:
    if (same := np.mean(ours == theirs)) < 0.85:
        raise ValueError(f"only {same:.0%} of the predictions agree")
    return f"{same:.0%} of the predictions agree"


def _graph_only(*_: Any) -> str:
    return "the peer only measures the neighbour graph, and learns nothing"


def _nearest(
    embed: Callable[[np.ndarray], np.ndarray], logs: np.ndarray, y: np.ndarray
) -> Predictor:
    gallery = embed(logs)
    return lambda x: y[euclidean_distances(embed(logm(x)), gallery).argmin(1)]


def _cdl(x: np.ndarray, y: np.ndarray) -> Predictor:
    logs = logm(x)
    centred = (logs - logs.mean(0)).reshape(len(x), -1)
    kernel, members = (centred @ centred.T).astype(float), y[:, None] == np.unique(y)
    means = kernel @ members / np.sqrt(members.sum(0))
    a = scipy.linalg.eigh(means @ means.T, kernel @ kernel + 0.01 * np.eye(len(x)))[1]
    a = a[:, 1 - members.shape[1] :]
    projection = centred.T @ np.float32(a / np.sqrt(np.sum(a * (kernel @ a), 0)))
    return _nearest(lambda logs: logs.reshape(len(logs), -1) @ projection, logs, y)


def _rmml(x: np.ndarray, y: np.ndarray, t: float) -> Predictor:
    def over_pairs(logs: np.ndarray) -> np.ndarray:
        rows = np.concatenate(logs - logs.mean(0))
        return len(logs) * (rows.T @ rows).astype(float)

    logs = logm(x)
    total, within = over_pairs(logs), sum(over_pairs(logs[y == k]) for k in np.unique(y))
    ridge = 1e-5 * np.diag(total).mean() * np.eye(len(total))
    metric = geodesic_riemann(np.linalg.inv(within + ridge), total - within + ridge, t)
    root = np.float32(np.linalg.cholesky(metric))
    return _nearest(lambda logs: (logs @ root).reshape(len(logs), -1), logs, y)


def _spdml(model: baselines.SPDML, metric: str, x: np.ndarray) -> np.ndarray:
    small = model.weight.T @ x @ model.weight
    return model.labels[pairwise_distance(small, model.gallery, metric=metric).argmin(1)]
