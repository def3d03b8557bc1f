"""The measurements behind the search's design: each choice beside what it was chosen over."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.timing import Options, Row, compare
from spdjax import Index, codes, devices
from spdjax.distances import Hamming
from spdjax.search import scan, selection, top_k

QUERIES = 256


def rows(options: Options) -> Iterator[Row]:
    platform = devices.current().platform
    items = 2**23 if platform == "gpu" else 2**16 if options.quick else 2**19
    database = np.random.default_rng(0).integers(0, 256, (items, 8), np.uint8)
    queries, size = database[:QUERIES], f"{QUERIES} × {items:,} random codes"
    placed: tuple[Any, Any] = jax.device_put((queries, database))

    for k in (10,) if options.quick else (10, 16, 17, 100):
        yield from _selection(k, items // 32)

    unshared = functools.partial(scan.checked_top_k, Hamming(placed[0]), placed[1], 10, None, 1)
    peers: dict[str, Any] = {"one query a load": unshared}
    yield compare(f"Shared loads, {size}", lambda: top_k(*placed, 10), peers, _equal)

    signs = [jnp.where(codes.unpack(x), jnp.int8(1), jnp.int8(-1)) for x in placed]
    peers = {"int8 product, in tiles": lambda: _by_product(*signs)}
    yield compare(f"Popcount, {size}", lambda: top_k(*placed, 10), peers, _equal)

    if platform == "cpu":
        index, peers = Index.from_codes(database), {"top_k in XLA": lambda: top_k(*placed, 10)}
        yield compare(f"Numba's scan, {size}", lambda: index.search(queries, 10), peers, _equal)


def _selection(k: int, width: int) -> Iterator[Row]:
    values = jax.random.randint(jax.random.key(0), (4 * QUERIES, width), 0, 30).astype(jnp.float32)
    chosen = jax.jit(functools.partial(selection.smallest, k=k))
    variants: dict[str, dict[str, bool]] = {"lax.top_k": {}}
    if "is_stable" in inspect.signature(lax.top_k).parameters:
        variants["lax.top_k, unstable: ties in any order"] = {"is_stable": False}
    for name, keywords in variants.items():
        plain = jax.jit(lambda x, keywords=keywords: lax.top_k(-x, k, **keywords))
        yield compare(
            f"Selection by run minima, {len(values):,} × {width:,}, k = {k}",
            functools.partial(chosen, values),
            {name: functools.partial(plain, values)},
            lambda ours, theirs: np.testing.assert_array_equal(ours[0], -theirs[0]),
        )


@jax.jit
def _by_product(queries: jax.Array, database: jax.Array) -> selection.Found:
    """The same selection, over distances from a product of ±1 vectors."""

    def search(tile: jax.Array) -> selection.Found:
        products = jnp.matmul(queries, tile.T, preferred_element_type=jnp.int32)
        return selection.smallest((64 - products) // 2, 10)

    size = min(len(database), 2**18)
    distances, found = lax.map(search, database.reshape(-1, size, 64))
    found += size * jnp.arange(len(found))[:, None, None]
    distances, places = selection.smallest(jnp.hstack(distances), 10)
    return distances, selection.take(jnp.hstack(found), places)


def _equal(ours: Any, theirs: Any) -> None:
    np.testing.assert_array_equal(ours, theirs)
