"""Rows of users' vectors on their way to the device: checked, centred and in bounded batches."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Float32, Real

from spdjax import devices, forks
from spdjax.linalg import lapack
from spdjax.threads import CORES, parallel_map, slices

Vectors = Real[ArrayLike, "rows columns"]
Centred = Float32[Array, "rows columns"]

CACHED = 2**17  # values that stay in a core's own cache, with room for what is made of them
THREADS = min(CORES, 8)  # each holds a batch; more would only wait for memory


def as_vectors(x: Any) -> Any:
    """`x` as a NumPy or JAX matrix of real numbers, without a copy where it is one."""
    try:
        vectors = x if isinstance(x, jax.Array) else np.asarray(x)
    except ValueError as error:
        raise ValueError(
            "vectors must all have one length: for image sets, use encoders.OnSets"
        ) from error
    if vectors.dtype.kind not in "biuf" and not jnp.issubdtype(vectors.dtype, jnp.floating):
        raise TypeError(
            f"vectors must be an array of real numbers, not {type(x).__name__} of {vectors.dtype}: "
            "for image sets, use encoders.OnSets"
        )
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise ValueError(
            f"vectors must have shape (rows, columns), not {vectors.shape}: pass one vector as "
            "x[None], flatten images, and use encoders.OnSets for SPD matrices"
        )
    return vectors


def require_finite(finite: Bool[ArrayLike, " rows"], start: int = 0) -> None:
    """Name the first row that is not `finite`, counting from `start`."""
    if not (finite := np.asarray(finite)).all():
        raise ValueError(
            f"row {start + finite.argmin()} holds NaN, infinity or a value too large for float32: "
            "remove or repair it"
        )


def batch_rows(columns: int, values: int = 2**20) -> int:
    """A power of two, for batches of up to so many `values` where the rows are narrow enough."""
    return min(max(1 << (values // columns).bit_length() >> 1, 128), 4096)


def centre(x: np.ndarray, mean: Float[np.ndarray, " columns"], out: np.ndarray) -> np.ndarray:
    """x − mean, in `out`. Wide types are rounded after the subtraction, not before."""
    with np.errstate(over="ignore"):
        return np.subtract(x, mean.astype(np.promote_types(x.dtype, np.float32)), out=out)


def in_tiles(fn: Callable[[Array], Any], x: Array, size: int) -> Any:
    """`fn(x)` for a function of single rows, computed `size` rows at a time."""
    if len(x) <= size:
        return fn(x)
    count = -(-len(x) // size)
    size = -(-len(x) // count)
    tiles = lax.map(lambda i: fn(lax.dynamic_slice_in_dim(x, i * size, size)), jnp.arange(count))
    overlap = count * size - len(x)  # the last tile is moved back to end at the last row
    return jax.tree.map(lambda t: jnp.concat([lax.collapse(t[:-1], 0, 2), t[-1, overlap:]]), tiles)


def map_centred(
    fn: Callable[[Any, Any], Any], model: Any, x: Vectors, in_numpy: bool = False
) -> Any:
    """`fn(model, x − model.mean)` in batches. NumPy in gives NumPy out, except under `jit`.

    `in_numpy` says that `fn` also runs on NumPy's arrays, which a CPU does without compiling.
    """
    vectors = as_vectors(x)
    if vectors.shape[1] != model.mean.shape[0]:
        raise ValueError(
            f"the vectors have {vectors.shape[1]} columns, but the encoder was fitted on "
            f"{model.mean.shape[0]}"
        )
    if isinstance(vectors, np.ndarray):
        with suppress(jax.errors.TracerArrayConversionError):
            on_host = in_numpy and devices.on_cpu()
            return (_in_numpy if on_host else _through_device)(fn, model, vectors)
    forks.require_jax()
    result, finite = _on_device(fn, model, vectors)
    with suppress(jax.errors.TracerArrayConversionError):  # traced values cannot be checked
        require_finite(finite)
    return result


@partial(jax.jit, static_argnums=0)
def _on_device(fn: Callable, model: Any, x: Array) -> tuple[Array, Array]:
    def tile(rows: Array) -> tuple[Array, Array]:
        wide = jnp.float64 if rows.dtype == jnp.float64 else jnp.float32
        centred = (rows.astype(wide) - model.mean.astype(wide)).astype(jnp.float32)
        return _apply(fn, model, centred), jnp.isfinite(jnp.square(centred).sum(1))

    return in_tiles(tile, x, batch_rows(x.shape[1]))


@partial(jax.jit, static_argnums=0)
def _apply(fn: Callable, model: Any, x: Centred) -> Array:
    with jax.default_matmul_precision("highest"):
        return fn(model, x)


def _in_numpy(fn: Callable, model: Any, x: np.ndarray) -> np.ndarray:
    model = jax.tree.map(np.asarray, model)

    def batch(some: slice) -> np.ndarray:
        rows = x[some]
        centred = centre(rows, model.mean, np.empty(rows.shape, np.float32))
        return fn(model, _checked(centred, some.start))

    return _joined(batch, len(x), batch_rows(x.shape[1], 2 * CACHED))


def _through_device(fn: Callable, model: Any, x: np.ndarray) -> np.ndarray:
    """Batches have few sizes, so that little is compiled."""
    mean, size, device = np.asarray(model.mean), batch_rows(x.shape[1]), devices.current()
    if len(x) > size:
        model = jax.device_put(model)
        np.asarray(model.mean)  # raises under `jit`, before a tracer can reach another thread

    def batch(some: slice) -> np.ndarray:
        rows = x[some]
        padded = next((n for n in (1, 16, 64, 256, 1024) if len(rows) <= n < size), size)
        centred = devices.aligned((padded, x.shape[1]))
        _checked(centre(rows, mean, centred[: len(rows)]), some.start)
        centred[len(rows) :] = 0
        with jax.default_device(device):  # the setting is each thread's own
            return np.asarray(_apply(fn, model, centred))[: len(rows)]

    return _joined(batch, len(x), size)


def _checked(centred: np.ndarray, start: int) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        require_finite(np.isfinite(np.vecdot(centred, centred)), start)
    return centred


def _joined(batch: Callable[[slice], np.ndarray], count: int, size: int) -> np.ndarray:
    if count <= size:
        return np.array(batch(slice(0, count)))
    with lapack.single_threaded():
        return np.concatenate(parallel_map(batch, slices(count, size), THREADS))
