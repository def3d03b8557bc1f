"""Each encoder's peer: Faiss where it has the method, else scikit-learn, else plain NumPy.

A peer is `fit(x, bits)`. Those in NumPy follow the method's paper, and check nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import faiss
import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.decomposition import PCA, FastICA
from sklearn.svm import SVC

Rows = np.ndarray


class Fitted(NamedTuple):
    encode: Callable[[Rows], np.ndarray]
    decode: Callable[[np.ndarray], Rows] | None = None


def lsh(x: Rows, bits: int) -> Fitted:
    return _trained(faiss.IndexLSH(x.shape[1], bits, True, True), x)


def itq(x: Rows, bits: int) -> Fitted:
    return _trained(faiss.index_factory(x.shape[1], f"ITQ{bits},LSH"), x)


def sklsh(x: Rows, bits: int) -> Fitted:
    rng = np.random.default_rng(0)
    reach = np.sqrt(faiss.knn(x[:256], x[:16384], 51)[0][:, -1]).mean()
    weights = rng.standard_normal((x.shape[1], bits), np.float32) / reach
    phases, thresholds = rng.uniform((0, -1), (2 * np.pi, 1), (bits, 2)).T.astype(np.float32)
    return _signs(lambda y: np.cos(y @ weights + phases) + thresholds)


def spectral(x: Rows, bits: int) -> Fitted:
    directions = PCA(bits, svd_solver="covariance_eigh").fit(x).components_.T
    scores = x @ directions
    low, high = scores.min(0), scores.max(0)
    waves = np.pi * np.arange(1, bits + 1, dtype=x.dtype) / (high - low)[:, None]
    axes, modes = np.unravel_index(waves.argsort(None)[:bits], waves.shape)
    weights, phases = directions[:, axes] * waves[axes, modes], low[axes] * waves[axes, modes]
    return _signs(lambda y: np.cos(y @ weights - phases))


def ica(x: Rows, bits: int) -> Fitted:
    model = FastICA(bits, max_iter=50, whiten_solver="eigh", random_state=0)
    return _signs(model.fit(x).transform)


def rmmh(x: Rows, bits: int) -> Fitted:
    rng, penalty = np.random.default_rng(0), 1000 / x[:2048].var(0).sum()
    machines = [
        SVC(C=penalty, kernel="linear").fit(rng.choice(x, 32, replace=False), np.arange(32) % 2)
        for _ in range(bits)
    ]
    weights = np.vstack([machine.coef_ for machine in machines]).T.astype(x.dtype)
    offsets = np.hstack([machine.intercept_ for machine in machines]).astype(x.dtype)
    return _signs(lambda y: y @ weights + offsets)


def spherical(x: Rows, bits: int) -> Fitted:
    x, pairs = x[:10_000], np.triu_indices(bits, 1)
    moved = np.random.default_rng(0).choice(x, (bits, 10)).mean(1)
    for _ in range(50):
        pivots = moved
        squared = _squared_distances(pivots, x)
        limits = np.partition(squared, len(x) // 2)[:, len(x) // 2]
        inside = (squared < limits[:, None]).astype(x.dtype)
        excess = inside @ inside.T / (len(x) / 4) - 1
        if abs(excess[pairs]).mean() <= 0.1 and excess[pairs].std() <= 0.15:
            break
        moved = pivots + (excess.sum(1)[:, None] * pivots - excess @ pivots) / (2 * bits)
    return _signs(lambda y: limits - _squared_distances(y, pivots))


def sdh(x: Rows, labels: np.ndarray, bits: int) -> Fitted:
    rng, width = np.random.default_rng(0), 2 * x.var(0).sum()
    anchors, targets = rng.choice(x, 1000, replace=False), np.eye(labels.max() + 1)[labels]

    def features(y: Rows) -> Rows:
        return np.exp(_squared_distances(y, anchors) / -width)

    phi = np.hstack([features(x), np.ones((len(x), 1))])  # float64, which its Gram matrix needs
    factor = cho_factor(phi.T @ phi + 0.01 * np.eye(1001))
    b = rng.choice([-1.0, 1.0], (bits, len(x)))
    for _ in range(5):
        w = np.linalg.solve(b @ b.T + np.eye(bits), b @ targets)
        q = w @ targets.T + 1e-5 * (phi @ cho_solve(factor, (b @ phi).T)).T
        others = w @ w.T * (1 - np.eye(bits))
        for _ in range(10):
            before = b.copy()
            for k in range(bits):
                b[k] = np.where(q[k] >= others[k] @ b, 1, -1)
            if (b == before).all():
                break
    weights = cho_solve(factor, (b @ phi).T).astype(x.dtype)
    return _signs(lambda y: features(y) @ weights[:-1] + weights[-1])


def pq(x: Rows, bits: int, block_bits: int = 8) -> Fitted:
    quantiser = _quantiser(x.shape[1], bits, block_bits)
    quantiser.train(x)
    search = faiss.IndexFlatL2(quantiser.dsub)

    def encode(y: Rows) -> np.ndarray:
        """A flat index assigns many rows several times sooner than `compute_codes` does."""
        if len(y) < 20:
            return quantiser.compute_codes(y)
        quantiser.assign_index = search
        y, out = np.ascontiguousarray(y, "f"), np.empty((len(y), quantiser.code_size), np.uint8)
        quantiser.compute_codes_with_assign_index(faiss.swig_ptr(y), faiss.swig_ptr(out), len(y))
        return out

    return Fitted(encode, quantiser.decode)


def opq(x: Rows, bits: int) -> Fitted:
    """It keeps as many directions as ours, which is faster than keeping all, and no worse."""
    kept = min(x.shape[1], 4 * bits)
    rotation, inner = faiss.OPQMatrix(x.shape[1], bits // 8, kept), _quantiser(kept, bits)
    rotation.pq = inner
    rotation.train(x)
    encode, decode = pq(rotation.apply(x), bits)
    matrix = faiss.vector_to_array(rotation.A).reshape(kept, -1)
    return Fitted(lambda y: encode(rotation.apply(y)), lambda c: decode(c) @ matrix)  # type: ignore[misc]


def dpq(x: Rows, bits: int) -> Fitted:
    """Faiss's 128 centroids a block, without the bins: less work than ours."""
    return pq(x, bits, block_bits=7)


def _quantiser(columns: int, bits: int, block_bits: int = 8) -> Any:
    quantiser = faiss.ProductQuantizer(columns, bits // 8, block_bits)
    quantiser.cp.min_points_per_centroid = 1  # or it warns of small training sets
    return quantiser


def _trained(index: Any, x: Rows) -> Fitted:
    index.train(x)
    return Fitted(index.sa_encode)


def _signs(response: Callable[[Rows], np.ndarray]) -> Fitted:
    return Fitted(lambda y: np.packbits(response(y) >= 0, axis=1, bitorder="little"))


def _squared_distances(a: Rows, b: Rows) -> np.ndarray:
    return a @ (-2 * b.T) + np.vecdot(a, a)[:, None] + np.vecdot(b, b)
