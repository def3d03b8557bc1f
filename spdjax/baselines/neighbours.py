"""Each set's nearest sets in and outside its class, found exactly without measuring every pair."""

import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from spdjax import linalg
from spdjax.baselines.base import squared_distances
from spdjax.baselines.low_rank import LowRank, prepare
from spdjax.progress import track

Table = Float[np.ndarray, "n n"]
Rows = Int[np.ndarray, " pairs"]
Measure = Callable[[Rows, Rows], Float[np.ndarray, " pairs"]]

_BATCH_VALUES = 2**21
_SLACK = 0.995  # bounds are lowered by this factor, to allow for rounding


def lower_bounds(sets: LowRank, metric: str) -> Table:
    """A cheap lower bound on the squared distance between every two sets.

    For "airm" it is the log-Euclidean distance. For "stein" it is the divergence that the two
    matrices would have with the same eigenvectors in the same order (Gel'fand and Naimark).
    """
    if metric == "airm":
        return squared_distances(np.asarray(_logs(sets)))
    return np.asarray(_aligned_divergences(sets))


@jax.jit
def _logs(sets: LowRank) -> Float[Array, "n d*(d+1)/2"]:
    def log(x: LowRank) -> Array:
        logs = x._replace(excess=jnp.log1p(x.excess / x.shift), shift=jnp.log(x.shift))
        return linalg.vech(linalg.dense(logs.factored()))

    return lax.map(log, sets, batch_size=16)


@jax.jit
def _aligned_divergences(sets: LowRank) -> Float[Array, "n n"]:
    rank, d = sets.vectors.shape[1:]
    logs = jnp.log(jnp.pad(sets.excess, ((0, 0), (0, 1))) + sets.shift[:, None])
    repeats = jnp.ones_like(logs[0]).at[-1].set(d - rank)
    return lax.map(lambda row: jnp.sum(repeats * jnp.log(jnp.cosh((logs - row) / 2)), 1), logs)


def measurer(sets: LowRank, metric: str) -> Measure:
    """Make a function that measures listed pairs. Its batches have one shape, to compile once."""
    items, squared = prepare(sets, metric)
    size = min(max(_BATCH_VALUES // math.prod(sets.vectors.shape[1:]), 2), 256)

    def measure(i: Rows, j: Rows) -> Float[np.ndarray, " pairs"]:
        batches = np.resize(np.stack([i, j], 1), (-(-len(i) // size), size, 2))
        return np.concatenate([_batch(squared, items, pairs) for pairs in batches])[: len(i)]

    return measure


@partial(jax.jit, static_argnums=0)
def _batch(squared: Callable[[Any, Any], Array], items: Any, pairs: Int[Array, "b 2"]) -> Array:
    return squared(*(jax.tree.map(itemgetter(rows), items) for rows in pairs.T))


def nearest(
    measure: Measure,
    bounds: Table,
    groups: list[tuple[Bool[np.ndarray, "n n"], int]],
    progress: bool = False,
) -> list[Int[np.ndarray, "n k"]]:
    """For each (allowed, k), every row's k nearest allowed columns, padded with −1.

    Pairs are measured in order of their bound, in rounds of growing size, unless the bound is
    already beyond the row's k-th distance.
    """
    n = len(bounds)
    known = np.full((n, n), np.inf, bounds.dtype)
    ranks = [np.where(allowed, bounds, np.inf).argsort(1).argsort(1) for allowed, _ in groups]
    for depth in track([4 << step for step in range(n.bit_length())], "Neighbours", progress):
        wanted = np.zeros((n, n), bool)
        for (allowed, k), rank in zip(groups, ranks, strict=True):
            reach = np.sort(np.where(allowed, known, np.inf))[:, :k][:, -1:]
            wanted |= allowed & (rank < depth) & (_SLACK * bounds <= reach)
        i, j = np.nonzero(np.triu(wanted | wanted.T) & np.isinf(known))
        if len(i):
            known[i, j] = known[j, i] = measure(i, j)
    chosen = []
    for allowed, k in groups:
        order = np.where(allowed, known, np.inf).argsort(1, kind="stable")[:, :k]
        chosen.append(np.where(np.take_along_axis(allowed, order, 1), order, -1))
    return chosen
