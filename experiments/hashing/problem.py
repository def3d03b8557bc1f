"""A nearest-neighbour problem, from the layouts that such data is published in."""

import re
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, Num

from spdjax.data.vectors import HDF5_SUFFIXES, read_vectors
from spdjax.encoders.fitting import checked_mean
from spdjax.linalg.products import squared_distances

Vectors = Num[np.ndarray, "rows columns"]

# How the files of a folder are named by TEXMEX (SIFT1M, GIST-1M) and by the MNIST family.
_NAMES = {
    "learn": r"(.*[_.-])?learn\.([fbi]vecs|npy)",
    "base": r"(.*[_.-])?base\.([fbi]vecs|npy)|train-images[.-]idx3-ubyte(\.gz)?",
    "query": r"(.*[_.-])?query\.([fbi]vecs|npy)|t10k-images[.-]idx3-ubyte(\.gz)?",
}
_TILE = 16384


class Problem(NamedTuple):
    train: Vectors
    database: Vectors
    queries: Vectors


def load(path: Path, queries: int) -> Problem:
    """A folder or an HDF5 file with its own queries, or one file with some rows held out as such.

    Without a file to learn from, the database is the training set.
    """
    if path.is_dir():
        parts = {role: read_vectors(file) for role, file in _files(path).items()}
    else:
        parts = {"base": read_vectors(path)}
        if path.suffix.lower() in HDF5_SUFFIXES:
            parts = _by_metric(path, parts | {"query": read_vectors(path, "test")})
    if len({part.shape[1] for part in parts.values()}) > 1:
        shapes = {role: part.shape for role, part in parts.items()}
        raise ValueError(f"the vectors in {path} must have one length, but the shapes are {shapes}")
    if "query" not in parts:
        rows = parts["base"]
        held = np.random.default_rng(0).permutation(len(rows))[: min(queries, len(rows) // 10)]
        parts |= {"base": np.delete(rows, held, axis=0), "query": rows[held]}
    if not len(parts["query"]):
        raise ValueError(f"{path} has no queries, and too few rows to hold some out")
    return Problem(parts.get("learn", parts["base"]), parts["base"], parts["query"][:queries])


def true_neighbours(database: Vectors, queries: Vectors, k: int) -> Int[np.ndarray, "queries k"]:
    """Each query's `k` nearest rows by Euclidean distance, nearest first."""
    if k > len(database):
        raise ValueError(f"cannot find {k} neighbours among {len(database)} rows")
    mean = checked_mean(database, least=1)
    centred = jnp.asarray(queries - mean, jnp.float32)
    best = jnp.full((len(queries), k), -jnp.inf), jnp.zeros((len(queries), k), int)
    for start in range(0, len(database), _TILE):
        rows = (database[start : start + _TILE] - mean).astype(np.float32)
        best = jax.block_until_ready(_merge(*best, centred, rows, start))
    return np.asarray(best[1])


@jax.jit
def _merge(scores: Array, ids: Array, queries: Array, rows: Array, start: int) -> tuple:
    k = ids.shape[1]
    scores, places = lax.top_k(jnp.hstack([scores, -squared_distances(queries, rows)]), k)
    earlier = jnp.take_along_axis(ids, places, axis=1, mode="clip")
    return scores, jnp.where(places < k, earlier, start + places - k)


def _files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    present = set(folder.glob("[!.]*"))
    archives = {file.with_name(f"{file.name}.gz") for file in present}
    for role, pattern in _NAMES.items():
        found = sorted(f for f in present - archives if re.fullmatch(pattern, f.name.lower()))
        if len(found) > 1:
            names = " and ".join(file.name for file in found)
            raise ValueError(f"{folder} has more than one {role} file, {names}: keep one")
        if found:
            files[role] = found[0]
    if "base" not in files:
        raise ValueError(
            f"{folder} has no database file: name it like sift_base.fvecs, base.npy or "
            "train-images-idx3-ubyte.gz, or pass the file itself"
        )
    return files


def _by_metric(path: Path, parts: dict[str, Vectors]) -> dict[str, Vectors]:
    """Angular data is scaled to unit length, where Euclidean distance ranks it alike."""
    import h5py

    with h5py.File(path) as file:
        metric = np.asarray(file.attrs.get("distance", "euclidean"), str).item()
    if metric == "euclidean":
        return parts
    if metric != "angular":
        raise ValueError(f"{path} uses the {metric} distance, not a Euclidean or angular one")
    norms = {role: np.linalg.norm(part, axis=1, keepdims=True) for role, part in parts.items()}
    return {role: part / np.where(norms[role] > 0, norms[role], 1) for role, part in parts.items()}
