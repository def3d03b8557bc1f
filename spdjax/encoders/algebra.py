"""Principal directions and rotations of centred rows."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.encoders.base import Centred
from spdjax.linalg import matmul

MAX_EIGENPROBLEM = 4096


def polar(m: Float32[Array, "a b"]) -> Float32[Array, "a b"]:
    """The matrix nearest to `m` whose columns, or rows if they are fewer, are orthonormal."""
    u, _, vt = jnp.linalg.svd(m, full_matrices=False)
    return matmul(u, vt)


def random_rotation(key: PRNGKeyArray, rows: int, columns: int) -> Float32[Array, "rows columns"]:
    return polar(jax.random.normal(key, (rows, columns), jnp.float32))


def principal_components(
    x: Centred, count: int
) -> tuple[Float32[Array, "columns rank"], Float32[Array, "rows rank"]]:
    """The leading `count` directions, and the rows' coordinates along them.

    There are fewer directions if the rows span fewer.
    """
    directions, scores, variances = _leading(x, count)
    variances = np.asarray(variances)
    kept = np.flatnonzero(variances > 1e-10 * variances.max())
    if len(kept) == len(variances):
        return directions, scores
    return directions[:, kept], scores[:, kept]


@partial(jax.jit, static_argnums=1)
def _leading(x: Centred, count: int) -> tuple[Array, Array, Array]:
    if x.shape[1] <= min(len(x), MAX_EIGENPROBLEM):
        directions = jnp.linalg.eigh(matmul(x.T, x))[1][:, ::-1][:, :count]
    else:  # the rows' Gram matrix is smaller than their covariance, and gives the same directions
        some = x[:MAX_EIGENPROBLEM]
        values, vectors = jnp.linalg.eigh(matmul(some, some.T))
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
        scales = jnp.where(values > 1e-6 * values[0], values**-0.5, 0)
        directions = matmul((vectors * scales).T, some).T
    scores = matmul(x, directions)
    return directions, scores, scores.var(0)
