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

Vectors = Real[ArrayLike, "rows columns"]
Centred = Float32[Array, "rows columns"]


def as_vectors(x: Any) -> Any:
    """`x` as a NumPy or JAX matrix of real numbers, without a copy where it is one."""
    try:
        vectors = x if isinstance(x, jax.Array) else np.asarray(x)
    except ValueError as error:
        raise ValueError(
            "vectors must all have one length: for image sets, use encoders.OnSets"
        ) from error
    if not any(jnp.issubdtype(vectors.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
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
    bad = np.flatnonzero(~np.asarray(finite))
    if bad.size:
        raise ValueError(
            f"row {start + bad[0]} holds NaN, infinity or a value too large for float32: "
            "remove or repair it"
        )


def batch_rows(columns: int) -> int:
    """A power of two, for batches that stay in the cache where they can."""
    return int(np.clip(2 ** int(np.log2(2**20 / columns)), 128, 4096))


def centre(x: np.ndarray, mean: Float[np.ndarray, " columns"], out: np.ndarray) -> None:
    """Write x − mean to `out`. Wide types are rounded after the subtraction, not before."""
    with np.errstate(over="ignore"):
        np.subtract(x, mean.astype(np.result_type(x, np.float32)), out=out)


def in_tiles(fn: Callable[[Array], Any], x: Array, size: int) -> Any:
    """`fn(x)` for a function of single rows, computed `size` rows at a time."""
    if len(x) <= size:
        return fn(x)
    count = -(-len(x) // size)
    size = -(-len(x) // count)
    tiles = lax.map(lambda i: fn(lax.dynamic_slice_in_dim(x, i * size, size)), jnp.arange(count))
    overlap = count * size - len(x)  # the last tile is moved back to end at the last row
    return jax.tree.map(lambda t: jnp.concat([lax.collapse(t[:-1], 0, 2), t[-1, overlap:]]), tiles)


def map_centred(fn: Callable[[Any, Centred], Array], model: Any, x: Vectors) -> Any:
    """`fn(model, x − model.mean)` in batches. NumPy in gives NumPy out, except under `jit`."""
    vectors = as_vectors(x)
    if vectors.shape[1] != model.mean.shape[0]:
        raise ValueError(
            f"the vectors have {vectors.shape[1]} columns, but the encoder was fitted on "
            f"{model.mean.shape[0]}"
        )
    if isinstance(vectors, np.ndarray):
        with suppress(jax.errors.TracerArrayConversionError):
            return _stream(fn, model, vectors)
    result, finite = _on_device(fn, model, vectors)
    with suppress(jax.errors.TracerArrayConversionError):  # traced values cannot be checked
        require_finite(finite)
    return result


@partial(jax.jit, static_argnums=0)
def _on_device(fn: Callable, model: Any, x: Array) -> tuple[Array, Array]:
    def tile(rows: Array) -> tuple[Array, Array]:
        wide = jnp.float64 if rows.dtype == jnp.float64 else jnp.float32
        centred = (rows.astype(wide) - model.mean.astype(wide)).astype(jnp.float32)
        return fn(model, centred), jnp.isfinite(jnp.square(centred).sum(1))

    return in_tiles(tile, x, batch_rows(x.shape[1]))


@partial(jax.jit, static_argnums=0)
def _apply(fn: Callable, model: Any, x: Centred) -> Array:
    return fn(model, x)


def _stream(fn: Callable, model: Any, x: np.ndarray) -> np.ndarray:
    """The host prepares one batch while the device works on the one before."""
    mean, size = np.asarray(model.mean), batch_rows(x.shape[1])
    model = jax.device_put(model)
    results: list[Any] = []
    for start in range(0, max(len(x), 1), size):
        rows = x[start : start + size]
        padded = next((n for n in (4, 16, 64, 256, 1024) if len(rows) <= n < size), size)
        batch = np.empty((padded, x.shape[1]), np.float32)
        centre(rows, mean, batch[: len(rows)])
        batch[len(rows) :] = 0
        require_finite(np.isfinite(np.einsum("ij,ij->i", batch, batch)), start)
        results.append(_apply(fn, model, batch))
        if start:
            results[-2] = np.asarray(results[-2])
    return np.concatenate([np.asarray(result) for result in results])[: len(x)]
