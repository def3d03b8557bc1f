"""Each set's nearest sets in and outside its class: exact, from a fraction of the pairs."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from spdjax import linalg
from spdjax.baselines.base import squared_distances
from spdjax.baselines.spectra import Spectra, squared_distance
from spdjax.progress import track

Table = Float[np.ndarray, "n n"]
Rows = Int[np.ndarray, " pairs"]

_BATCH_VALUES = 2**21
_SLACK = 0.999  # for the rounding of bounds and distances


def lower_bounds(spectra: Spectra, metric: str) -> Table:
    """The log-Euclidean distance bounds "airm". For "stein" it is the divergence that two
    matrices would have if they shared their eigenvectors, in order (Gel'fand and Naimark)."""
    if metric == "airm":
        return squared_distances(np.asarray(_logs(spectra)))
    return np.asarray(_aligned_divergences(spectra))


@jax.jit
def _logs(spectra: Spectra) -> Float[Array, "n d*(d+1)/2"]:
    def log(x: Spectra) -> Array:
        logs = x._replace(excess=jnp.log1p(x.excess / x.shift), shift=jnp.log(x.shift))
        return linalg.vech(linalg.dense(logs.factored()))

    return lax.map(log, spectra, batch_size=16)


@jax.jit
def _aligned_divergences(spectra: Spectra) -> Float[Array, "n n"]:
    rank, d = spectra.vectors.shape[1:]
    logs = jnp.log(jnp.pad(spectra.excess, ((0, 0), (0, 1))) + spectra.shift[:, None])
    repeats = jnp.ones_like(logs[0]).at[-1].set(d - rank)
    return lax.map(lambda row: jnp.sum(repeats * jnp.log(jnp.cosh((logs - row) / 2)), 1), logs)


def pair_distances(spectra: Spectra, metric: str, i: Rows, j: Rows) -> Float[np.ndarray, " pairs"]:
    """The squared distances of the listed pairs, in batches of one shape."""
    rank, d = spectra.vectors.shape[1:]
    size = min(max(_BATCH_VALUES // (rank * d), 1), 256)
    batches = np.resize(np.stack([i, j], 1), (-(-len(i) // size), size, 2))
    return np.concatenate([_batch(spectra, pairs, metric) for pairs in batches])[: len(i)]


@partial(jax.jit, static_argnames="metric")
def _batch(spectra: Spectra, pairs: Int[Array, "b 2"], metric: str) -> Float[Array, " b"]:
    a, b = (Spectra(*(x[rows] for x in spectra)) for rows in pairs.T)
    return squared_distance(a, b, metric)


def nearest(
    measure: Callable[[Rows, Rows], np.ndarray],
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
