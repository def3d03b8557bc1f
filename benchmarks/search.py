"""`Index.search`, NumPy in and out: beside Faiss on a CPU, and beside PyTorch on a GPU."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Options, Row, compare
from spdjax import Index, codes, devices, encoders, metrics
from spdjax.distances import SphericalHamming

MILLION = 10**6
# Queries, items, bits and k.
QUICK = [(256, MILLION, 64, 10), (1, MILLION, 64, 10), (371, 1747, 64, 10)]
FULL = [
    *[(256, MILLION, bits, k) for k in (10, 100) for bits in (64, 128, 256)],
    *[(1, MILLION, bits, 10) for bits in (64, 128, 256)],
    *[(256, MILLION, bits, 10) for bits in (24, 512, 1024)],
    (256, MILLION, 64, 1000),
    (1, 4097, 40, 10),
    (4097, 4097, 40, 10),
    (371, 1747, 64, 10),
    (1399, 3268, 64, 10),
    (64, 10 * MILLION, 64, 10),
    (64, 100 * MILLION, 64, 10),
]


def rows(options: Options) -> Iterator[Row]:
    if devices.current().platform != "cpu":
        yield from beside_torch(options)
        return
    items = MILLION // 10 if options.quick else MILLION
    for shape in QUICK if options.quick else FULL:
        yield _random_codes(*shape)
    yield _tied_codes(items)
    yield _radius(items)
    yield from _product_codes(items)
    yield _spherical(items // 10)


def beside_torch(options: Options) -> Iterator[Row]:
    """Against a tiled half-precision product of ±1 vectors with `torch.topk`."""
    import torch

    device = "cuda" if devices.current().platform == "gpu" else "cpu"
    count, items = (10_000, 10 * MILLION) if device == "cuda" else (64, 20_000)
    count //= 10 if options.quick else 1
    queries, database = _random(count, 64, seed=1), _random(items, 64)
    index = Index.from_codes(database)

    def signs(packed: np.ndarray) -> Any:
        return torch.from_numpy(codes.unpack(packed)).to(device).half() * 2 - 1

    stored = signs(database)

    def tiled(k: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        products, ids = [], []
        for block in signs(queries).split(height):
            tops = [torch.topk(block @ tile.T, k, sorted=False) for tile in stored.split(width)]
            best = torch.topk(torch.cat([top.values for top in tops], 1), k)
            found = torch.cat([top.indices + i * width for i, top in enumerate(tops)], 1)
            products.append(best.values)
            ids.append(found.gather(1, best.indices))
        return ((64 - torch.cat(products)) / 2).cpu().numpy(), torch.cat(ids).cpu().numpy()

    for k in (10, 100):
        peers: dict[str, Callable[[], Any]] = {
            f"torch.topk, {height} × {width} tiles": functools.partial(tiled, k, height, width)
            for height, width in [(1024, 2**20), (4096, 2**17)]
        }
        work = f"Hamming, {count:,} × {items:,} random codes, 64 bits, k = {k}"
        row = compare(work, functools.partial(index.search, queries, k), peers, _same_distances)
        yield dataclasses.replace(row, note=f"{count * items / row.seconds:.2g} pairs a second")


def _random(count: int, bits: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (count, bits // 8), np.uint8)


def _random_codes(count: int, items: int, bits: int, k: int) -> Row:
    return _beside_faiss("random", _random(count, bits, seed=1), _random(items, bits), k)


def _tied_codes(items: int) -> Row:
    """Codes like a trained network's: 15 class centres, with one bit in a hundred flipped."""
    rng = np.random.default_rng(0)
    centres = _random(15, 64)[np.sort(rng.integers(15, size=items))]
    database = centres ^ codes.pack(rng.random((items, 64), np.float32) < 0.01)
    return _beside_faiss("synthetic tied", rng.choice(database, 256), database, 10)


def _beside_faiss(kind: str, queries: np.ndarray, database: np.ndarray, k: int) -> Row:
    import faiss

    bits = 8 * database.shape[1]
    ours = Index.from_codes(database)
    flat: Any = faiss.IndexBinaryFlat(bits)
    flat.add(database)

    def peer(heap: bool) -> Any:
        flat.use_heap, flat.query_batch_size = heap, 256
        return flat.search(queries, k)

    peers = {"Faiss IndexBinaryFlat, heap": lambda: peer(True)}
    peers["Faiss IndexBinaryFlat, counting"] = lambda: peer(False)
    work = f"Hamming, {len(queries):,} × {len(database):,} {kind} codes, {bits} bits, k = {k:,}"
    return compare(work, lambda: ours.search(queries, k), peers, _same_distances)


def _radius(items: int) -> Row:
    import faiss

    queries, database = _random(256, 64, seed=1), _random(items, 64)
    ours, flat = Index.from_codes(database), faiss.IndexBinaryFlat(64)
    flat.add(database)
    return compare(
        f"Radius 16, 256 × {items:,} random codes, 64 bits",
        lambda: ours.radius_search(queries, 16),
        {"Faiss IndexBinaryFlat": lambda: flat.range_search(queries, 17)},  # below 17
        lambda a, b: np.testing.assert_array_equal([len(ids) for ids in a[1]], np.diff(b[0])),
    )


def _same_distances(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-4)


def _product_codes(items: int) -> Iterator[Row]:
    """Both sides search Faiss's own 8-byte codes, and make their tables in the time taken."""
    import faiss

    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((12, 64), np.float32)
    vectors = rng.standard_normal((items + 256, 12), np.float32) @ mixing
    queries, vectors = vectors[:256], vectors[256:]
    exact, fast = faiss.IndexPQ(64, 8, 8), faiss.IndexPQFastScan(64, 16, 4)
    for index in (exact, fast):
        index.pq.cp.min_points_per_centroid = 1  # or it warns of small training sets
        index.train(vectors[:10_000])
        index.add(vectors)
    centroids = faiss.vector_to_array(exact.pq.centroids).reshape(8, 256, 8)
    ours = Index(encoders.PQ(np.zeros(64), jax.device_put(centroids), None, symmetric=False))
    ours.add_codes(faiss.vector_to_array(exact.codes).reshape(items, 8))

    def beside(count: int, name: str, peer: Any, agree: Callable[[Any, Any], Any]) -> Row:
        work = f"PQ, {count} × {items:,} synthetic vectors, 8 bytes, k = 10"
        peers = {f"Faiss {name}": lambda: peer.search(queries[:count], 10)}
        return compare(work, lambda: ours.search(queries[:count], 10), peers, agree)

    def recalls(*results: Any) -> str:
        truth = faiss.knn(queries, vectors, 10)[1]
        a, b = (metrics.neighbor_recall(ids, truth) for _, ids in results)
        return f"different codes: the true 10 in the top 10 are {a:.3f} here, {b:.3f} there"

    yield beside(256, "IndexPQ", exact, _same_distances)
    yield beside(1, "IndexPQ", exact, _same_distances)
    yield beside(256, "4-bit fast scan", fast, recalls)


def _spherical(items: int) -> Row:
    queries, database = _random(256, 64, seed=1), _random(items, 64)
    index, words = Index.from_codes(database), database.view(np.uint64).ravel()

    def one(query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        differing, shared = np.bitwise_count(words ^ query), np.bitwise_count(words & query)
        distances = differing / (shared + np.float32(0.1))
        ids = distances.argpartition(10)[:10]
        return np.sort(distances[ids]), ids[distances[ids].argsort()]

    return compare(
        f"Spherical Hamming, 256 × {items:,} random codes, 64 bits, k = 10",
        lambda: index.search(SphericalHamming(queries), 10),
        {"NumPy": lambda: tuple(zip(*map(one, queries.view(np.uint64)), strict=True))},
        _same_distances,
    )
