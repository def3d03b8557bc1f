"""Every encoder's fit and encode beside its peer, with each side's share of the true 10 nearest."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import jax
import numpy as np
from pyriemann.geometry.base import logm
from sklearn.exceptions import ConvergenceWarning

from benchmarks.encoders import peers
from benchmarks.sets import training_sets
from benchmarks.timing import Options, Row, measure, timed
from experiments.hashing.problem import load
from spdjax import Index, data, encoders, metrics

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
TRAINING_ROWS, QUERIES = 20_000, 500

PEERS: dict[str, tuple[str, Any]] = {
    "LSH": ("Faiss IndexLSH", peers.lsh),
    "SKLSH": ("NumPy, with Faiss's knn among all rows", peers.sklsh),
    "SpectralHashing": ("NumPy, with scikit-learn's PCA", peers.spectral),
    "ITQ": ("Faiss ITQ", peers.itq),
    "ICAHashing": ("scikit-learn's FastICA, which has no graph", peers.ica),
    "RMMH": ("NumPy, with scikit-learn's SVC", peers.rmmh),
    "SphericalHashing": ("NumPy", peers.spherical),
    "SDH": ("NumPy", peers.sdh),
    "PQ": ("Faiss PQ", peers.pq),
    "OPQ": ("Faiss OPQ", peers.opq),
    "DPQ": ("Faiss 7-bit PQ, which has no bins", peers.dpq),
}
ON_A_MILLION = "LSH", "SKLSH"  # these also encode SIFT's rows repeated up to a million
# The data, the bits and the methods.
QUICK = [("SIFT", 64, ["ITQ", "PQ"])]
FULL = [
    ("SIFT", 64, list(PEERS)),
    ("Fashion-MNIST", 64, ["ITQ", "PQ", "OPQ"]),
    ("float64", 37, ["ITQ", "SphericalHashing"]),
    ("float64", 40, ["PQ"]),
]


def rows(options: Options) -> Iterator[Row]:
    warnings.simplefilter("ignore", ConvergenceWarning)  # FastICA's 50 rounds are as many as ours
    for source, bits, methods in QUICK if options.quick else FULL:
        name, database, queries = _vectors(source, options)
        for method in methods:
            yield from _on_vectors(method, bits, name, database, queries)
    yield from _on_sets(*training_sets(options, "EEG" if options.quick else "FPHA"))


def _on_vectors(
    method: str, bits: int, name: str, database: np.ndarray, queries: np.ndarray
) -> Iterator[Row]:
    (peer, peer_fit), train = PEERS[method], database[:TRAINING_ROWS]
    arguments = (train, train[:, :10].argmax(1), bits) if method == "SDH" else (train, bits)
    fit = partial(getattr(encoders, method).fit, jax.random.key(0), *arguments)
    seconds, first, ours = measure(fit)
    fit = partial(peer_fit, *arguments)
    peer_seconds, *_, theirs = timed(fit) if method == "OPQ" else measure(fit)  # it is slow

    truth = faiss.knn(queries, database, 10)[1]
    recalls = (_recall(side, database, queries, truth) for side in (ours, theirs))
    note = "recall {:.3f}, the peer's {:.3f}".format(*recalls)

    def work(verb: str, x: np.ndarray) -> str:
        return f"`{method}` {verb}, {bits} bits, {len(x):,} × {x.shape[1]} {name}"

    yield Row(work("fit", train), seconds, first, peer, peer_seconds, note)
    inputs = [database, database[:1]] if database.dtype == np.float64 else [database]
    if method in ON_A_MILLION and name == "SIFT":
        inputs.append(np.resize(database, (10**6, database.shape[1])))
    for x in inputs:
        yield _row(work("encode", x), partial(ours.encode, x), peer, partial(theirs.encode, x))


def _on_sets(name: str, sets: data.Sets) -> Iterator[Row]:
    matrices, upper = data.covariances(sets), np.triu_indices(sets.features)
    weights = np.where(np.equal(*upper), 1, 2**0.5).astype(np.float32)

    def features() -> np.ndarray:
        return logm(matrices)[:, *upper] * weights

    fit = partial(encoders.OnSets.fit, encoders.ITQ, jax.random.key(0), sets, 37)
    work, peer = f"`ITQ` on {len(sets)} sets, 37 bits: {name}", "pyRiemann's logm, Faiss ITQ"
    yield _row(f"Fit {work}", fit, peer, lambda: peers.itq(features(), 37))
    ours, theirs = fit(), peers.itq(features(), 37)
    yield _row(
        f"Encode by {work}", lambda: ours.encode(sets), peer, lambda: theirs.encode(features())
    )


def _row(work: str, ours: Any, peer: str, theirs: Any) -> Row:
    return Row(work, *measure(ours)[:2], peer, measure(theirs)[0])


def _recall(side: Any, database: np.ndarray, queries: np.ndarray, truth: np.ndarray) -> float:
    """By the distance to decoded vectors where there are any, and else by Hamming distance."""
    codes = side.encode(database)
    if getattr(side, "decode", None):
        return metrics.neighbor_recall(faiss.knn(queries, side.decode(codes), 10)[1], truth)
    return metrics.neighbor_recall(Index.from_codes(codes).search(side.encode(queries))[1], truth)


def _vectors(source: str, options: Options) -> tuple[str, np.ndarray, np.ndarray]:
    """What to call the data, the database, and the queries."""
    sift = options.data and options.data / "sift" / "base.bvecs"
    path, count, columns, dtype = {
        "SIFT": (sift, 9000, 128, "float32"),
        "Fashion-MNIST": (FASHION_MNIST, 60_000, 784, "float32"),
        "float64": (None, 4097, 305, "float64"),
    }[source]
    if path and path.exists():
        _, database, queries = load(path, queries=1000)
        return source, database.astype(dtype), queries[:QUERIES].astype(dtype)
    rng = np.random.default_rng(0)
    x = np.tanh(rng.normal(size=(count + QUERIES, 40)) @ rng.normal(size=(40, columns)) / 6)
    return f"synthetic {dtype}", x[:count].astype(dtype), x[count:].astype(dtype)
