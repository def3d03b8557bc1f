"""The encoders' base classes, which check and centre users' rows and encode them in batches."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Float32, Real, UInt8

from spdjax import codes, devices, forks
from spdjax.distances import Hamming, Queries
from spdjax.storage import Record
from spdjax.threads import CORES, parallel_map, slices

Vectors = Real[ArrayLike, "rows columns"]
Centred = Float32[Array, "rows columns"]

THREADS = min(CORES, 8)  # each thread holds a batch, and more of them would only wait for memory


class VectorEncoder(Record):
    """Turns vectors into packed codes. The formulas see the vectors with `mean` subtracted."""

    mean: Float[Any, " columns"]

    @property
    def bits(self) -> int:
        raise NotImplementedError

    def encode(self, x: Vectors) -> UInt8[Any, "rows bytes"]:
        """The packed code of each row."""
        return map_centred(type(self)._codes, self, x)

    def query(self, x: Vectors) -> Queries:
        """The rows as queries, which know their distance to codes."""
        return Hamming(self.encode(x))

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        raise NotImplementedError


class Projections(VectorEncoder):
    """One bit for each column of `weights`: by default, the sign of the projection on it."""

    weights: Float32[Array, "columns bits"]

    @property
    def bits(self) -> int:
        return self.weights.shape[1]

    def _codes(self, x: Centred) -> UInt8[Array, "rows bytes"]:
        return codes.from_signs(self._response(x @ self.weights))

    def _response(self, projections: Float32[Array, "rows bits"]) -> Float32[Array, "rows bits"]:
        return projections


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
    """Raise an error that names the first row that is not `finite`, counting from `start`."""
    if not (finite := np.asarray(finite)).all():
        raise ValueError(
            f"row {start + finite.argmin()} holds NaN, infinity or a value too large for float32: "
            "remove or repair it"
        )


def batch_rows(columns: int) -> int:
    """The rows in a batch: a power of two from 128 to 4,096, for about a million values."""
    return min(max(1 << (2**20 // columns).bit_length() >> 1, 128), 4096)


def centre(x: np.ndarray, mean: Float[np.ndarray, " columns"], out: np.ndarray) -> np.ndarray:
    """Write x − mean to `out`. Types wider than float32 are rounded after the subtraction."""
    with np.errstate(over="ignore"):
        return np.subtract(x, mean.astype(np.promote_types(x.dtype, np.float32)), out=out)


def in_tiles(fn: Callable[[Array], Any], x: Array, size: int) -> Any:
    """Compute `fn(x)` at most `size` rows at a time. `fn` must treat each row on its own."""
    if len(x) <= size:
        return fn(x)
    count = -(-len(x) // size)
    size = -(-len(x) // count)
    tiles = lax.map(lambda i: fn(lax.dynamic_slice_in_dim(x, i * size, size)), jnp.arange(count))
    overlap = count * size - len(x)  # the last tile is moved back to end at the last row
    return jax.tree.map(lambda t: jnp.concat([lax.collapse(t[:-1], 0, 2), t[-1, overlap:]]), tiles)


def map_centred(fn: Callable[[Any, Any], Any], model: Any, x: Vectors) -> Any:
    """Compute `fn(model, x − model.mean)` in batches. Outside `jit`, NumPy in gives NumPy out."""
    vectors = as_vectors(x)
    if vectors.shape[1] != model.mean.shape[0]:
        raise ValueError(
            f"the vectors have {vectors.shape[1]} columns, but the encoder was fitted on "
            f"{model.mean.shape[0]}"
        )
    if isinstance(vectors, np.ndarray):
        with suppress(jax.errors.TracerArrayConversionError):
            return _through_device(fn, model, vectors)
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


def _through_device(fn: Callable, model: Any, x: np.ndarray) -> np.ndarray:
    """Centre each batch on the host, and pad it to one of a few sizes, so that little compiles."""
    mean, size, device = np.asarray(model.mean), batch_rows(x.shape[1]), devices.current()
    size = next((n for n in (1, 16, 64, 256, 1024) if len(x) <= n < size), size)
    if len(x) > size:
        model = jax.device_put(model)
        np.asarray(model.mean)  # this raises under `jit`, before a tracer can reach another thread
    # Each thread reuses one buffer, because fresh memory can cost as much as the product itself.
    buffers: dict[int, np.ndarray] = defaultdict(lambda: devices.aligned((size, x.shape[1])))

    def batch(some: slice) -> np.ndarray:
        rows, padded = x[some], buffers[threading.get_ident()]
        centred = centre(rows, mean, padded[: len(rows)])
        padded[len(rows) :] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            require_finite(np.isfinite(np.vecdot(centred, centred)), some.start)
        with jax.default_device(device):  # each thread has its own default device
            return np.asarray(_apply(fn, model, padded))[: len(rows)]

    return np.concatenate(parallel_map(batch, slices(len(x), size) or [slice(0, 0)], THREADS))
