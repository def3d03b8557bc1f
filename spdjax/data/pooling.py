"""Pool sets into SPD matrices on the device, in batches of few shapes, so that little compiles."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Num

from spdjax import devices, linalg
from spdjax.data.checks import diagnose, screen
from spdjax.data.sets import ImageSets, Sets, SetsLike, as_sets
from spdjax.data.spilling import pieces
from spdjax.threads import ahead

Pooled = linalg.Factored | linalg.Bounded

# The most sets, and the most values, in a batch.
_CPU_BATCH, _ACCELERATOR_BATCH = (128, 2**23), (1024, 2**28)
_LONG = 4096  # a set of more frames is first condensed on the host, so that memory stays bounded


@linalg.lapack.single_threaded()
def map_pooled(
    fn: Callable[[Pooled], Any],
    sets: SetsLike,
    eps: float = 0.0,
    *,
    keep_mean: bool = False,
    among: Sequence[jax.Device | None] = (None,),
) -> Any:
    """Apply a jitted `fn` to batches of pooled sets, and join its results in NumPy arrays.

    An unusable set raises a ValueError that names it.
    """
    sets = as_sets(sets)
    if not len(sets):  # one blank set gives the shapes
        blank = np.zeros((1, sets.features, sets.features), np.float32)
        one = ImageSets.from_arrays(blank[:, :1]) if isinstance(sets, ImageSets) else blank
        results = map_pooled(fn, one, eps, keep_mean=keep_mean, among=among)
        return jax.tree.map(lambda result: result[:0], results)
    batches = pooled_batches(sets, eps, keep_mean=keep_mean, among=among)
    joined = None
    for rows, bounds, result in ahead(((rows, x[1], fn(x)) for rows, x in batches), len(among)):
        bounds, result = jax.device_get((bounds, result))
        for row in rows[~np.isfinite(bounds[: len(rows)])]:
            diagnose(sets, row, bounds.dtype)
        if joined is None:
            joined = jax.tree.map(lambda a: np.empty((len(sets), *a.shape[1:]), a.dtype), result)
        for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(result), strict=True):
            whole[rows] = part[: len(rows)]
    return joined


def checked(sets: SetsLike) -> Sets:
    """Return the sets after checking that they are finite, and that matrices are semi-definite."""
    sets = as_sets(sets)
    map_pooled(lambda _: None, sets)
    return sets


def covariances(sets: SetsLike) -> Float[np.ndarray, "n d d"]:
    """The SPD matrix of each set."""
    return map_pooled(_dense, sets)


def log_covariances(sets: SetsLike) -> Float[np.ndarray, "n d*(d+1)/2"]:
    """`vech(logm(X))` for the matrix X of each set, finite for singular matrices too."""
    return map_pooled(_log_features, sets)


def pooled_batches(
    sets: Sets,
    eps: float = 0.0,
    *,
    keep_mean: bool = False,
    among: Sequence[jax.Device | None] = (None,),
) -> Iterator[tuple[Int[np.ndarray, " b"], Pooled]]:
    """Yield the row numbers and the padded matrices of each batch, on each of `among` in turn.

    Frames become `Factored`. Matrices become `Bounded`, with the bound `eps` if their eigenvalues
    reach it, and otherwise with −∞.
    """
    for (rows, size, length), device in zip(_plan(sets), cycle(among)):
        batch = np.resize(rows, size)
        if isinstance(sets, ImageSets) and length < 0:
            short = ImageSets.from_arrays([_condensed(sets[row]) for row in rows])
            batch = np.resize(np.arange(len(rows)), size)
            yield rows, pool_frames(short, batch, 2 * sets.features, keep_mean, device)
        elif isinstance(sets, ImageSets):
            yield rows, pool_frames(sets, batch, length, keep_mean, device)
        else:
            matrices = linalg.dense(jax.device_put(sets.matrices[batch], device))
            yield rows, linalg.Bounded(matrices, screen(matrices, eps))


def pool_frames(
    sets: ImageSets,
    rows: Int[np.ndarray, " b"],
    length: int,
    keep_mean: bool = False,
    device: jax.Device | None = None,
) -> linalg.Factored:
    """The covariances of the sets at `rows`, with their frames padded to `length`."""
    lengths = (sets.offsets[rows + 1] - sets.offsets[rows])[:, None]
    steps = np.arange(length)
    frames = sets.frames[sets.offsets[rows, None] + np.minimum(steps, lengths - 1)]
    padded = frames.reshape(len(rows), length, -1), steps < lengths
    return _pool(*jax.device_put(padded, device), keep_mean)


def round_up(count: int, least: int = 8) -> int:
    """The first multiple of `least` in 1, 2, 3, 4, 6, 8, 12, 16, ... that holds `count`."""
    unit = max(least, 1 << max(int(count - 1).bit_length() - 2, 0))
    return -(-int(count) // unit) * unit


def _plan(sets: Sets) -> Iterator[tuple[np.ndarray, int, int]]:
    """Divide the sets into batches of similar length.

    Each batch is its row numbers, its padded size, and its padded length. The length is −1 for
    sets that are long enough to be condensed.
    """
    d = sets.features
    on_cpu = devices.current().platform == "cpu"
    most_sets, most_values = _CPU_BATCH if on_cpu else _ACCELERATOR_BATCH
    if isinstance(sets, ImageSets):
        lengths = np.array([-1 if _is_long(n, d) else round_up(n) for n in sets.lengths.tolist()])
    else:
        lengths = np.zeros(len(sets), int)
    for length in np.unique(lengths).tolist():
        group = np.flatnonzero(lengths == length)
        values = d * max(d, 4 * (2 * d if length < 0 else length))  # pooling copies the frames
        limit = min(most_sets, max(most_values // values, 1))
        batches = -(-len(group) >> (limit.bit_length() - 1))
        size = round_up(-(-len(group) // batches), 1)
        for rows in np.split(group, range(size, len(group), size)):
            yield rows, size, length


def _is_long(length: int, features: int) -> bool:
    return length > max(_LONG, 8 * features)


def _condensed(frames: Num[np.ndarray, "n ..."]) -> Float[np.ndarray, "2*d d"]:
    """A few frames with the mean and the covariance of many, which are read a piece at a time."""
    origin, n, d = frames[0].ravel().astype(float), len(frames), frames[0].size
    total, scatter = np.zeros(d), np.zeros((d, d))
    with np.errstate(all="ignore"):  # the caller names a set whose result is not finite
        for piece in pieces(frames):
            moved = piece.reshape(-1, d) - origin
            total += moved.sum(0)
            scatter += moved.T @ moved
        covariance = (scatter - np.outer(total, total) / n) / (n - 1)
        # Each feature is scaled to unit size first, so that small ones keep their precision.
        scale = np.sqrt(covariance.diagonal())
        unit = covariance / scale / scale[:, None]
        values, vectors = np.linalg.eigh(np.where(np.isfinite(unit), unit, 0))
        spread = (vectors * np.sqrt(values.clip(0) * (d - 0.5))).T * scale
    condensed = origin + total / n + np.concatenate([spread, -spread])
    dtype = np.float64 if frames.dtype == np.float64 else np.float32
    return (condensed / 255 if frames.dtype == np.uint8 else condensed).astype(dtype)


@partial(jax.jit, static_argnums=2)
def _pool(frames: Num[Array, "b n d"], mask: Array, keep_mean: bool) -> linalg.Factored:
    values = frames / 255 if frames.dtype == jnp.uint8 else frames
    return linalg.factored_covariance(values, mask, keep_mean=keep_mean)


_dense = jax.jit(linalg.dense)


@jax.jit
def _log_features(x: Pooled) -> Float[Array, "b d*(d+1)/2"]:
    mean = linalg.trace(x) / linalg.width(x)
    rounding = jnp.finfo(mean.dtype).eps * jnp.where(mean > 0, mean, 1)
    return linalg.vech(jax.vmap(linalg.logm)(x, rounding))
