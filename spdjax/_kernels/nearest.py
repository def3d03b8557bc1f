"""The nearest centroids of k-means and of the product quantisers, on a CPU."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32

from spdjax._kernels import lanes
from spdjax._kernels.switch import attempt, available

_WIDEST = 256  # in wider blocks, the matrix product takes nearly all the time, with a kernel or not


def nearest_centroids(
    formula: Callable[[Array, Array], Array],
    x: Float32[Array, "rows blocks width"],
    centroids: Float32[Array, "blocks centroids width"],
) -> Int32[Array, "rows blocks"]:
    """Return `formula(x, centroids)`, the index of each block's nearest centroid, by a kernel."""
    plain, count = partial(formula, x, centroids), centroids.shape[1]

    def by_kernel() -> Array:
        norms = jnp.square(centroids).sum(2, keepdims=True)
        weights = jnp.concat([-2 * centroids, norms], axis=2).astype(x.dtype)
        inputs, like = lax.stop_gradient([x, weights]), jax.eval_shape(lambda x: x[..., 0], x)
        parts = -(-len(x) // (2 * lanes.WIDTH))
        (cells,) = lanes.call("centroids:nearest", inputs, [like], parts, *x.shape, count)
        return cells.astype(jnp.int32)

    if not available() or x.shape[2] > _WIDEST or count % 4:
        return plain()
    return lax.platform_dependent(cpu=partial(attempt, by_kernel, plain), default=plain)
