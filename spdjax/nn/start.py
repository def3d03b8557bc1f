"""Starting values for a network's parameters, from a batch of its inputs."""

from collections.abc import Sequence
from itertools import pairwise

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax import linalg
from spdjax.linalg import Factored, Symmetric
from spdjax.linalg.factorisations import eigh

_FLOOR = 1e-6  # Whitening first raises the eigenvalues to this fraction of their mean.


def principal_weights(x: Symmetric, dims: Sequence[int]) -> list[Float[Array, "_ _"]]:
    """Orthonormal weights through the widths `dims`, which keep the main directions of `x`."""
    directions = eigh(_typical(x))[1][:, ::-1]
    return [
        (jnp.eye(d, dtype=directions.dtype) if depth else directions)[:, :k]
        for depth, (d, k) in enumerate(pairwise(dims))
    ]


def log_size(x: Symmetric) -> Float[Array, ""]:
    """The logarithm of the largest variance in a typical X."""
    return jnp.log(jnp.diagonal(_typical(x)).max())


def whitening(x: Symmetric) -> Float[Array, "d d"]:
    """The symmetric A for which a typical AXA is the identity."""
    typical = _typical(x)
    return linalg.powm(linalg.rectify(typical, _FLOOR * jnp.diagonal(typical).mean()), -0.5)


def gain(logs: Float[Array, "n d d"]) -> Float[Array, ""]:
    """The factor that gives the entries of `logs` a variance of 1, on average."""
    spread = jnp.sqrt(logs.var(0).mean())
    return 1 / jnp.where(spread > 1e-3, spread, 1)


def _typical(x: Symmetric) -> Float[Array, "d d"]:
    """The mean of X / tr X, times the geometric mean of tr X. Zero matrices do not count."""
    trace, d = linalg.trace(x), linalg.width(x)
    used = trace > 0
    weights = jnp.where(used, jnp.exp(jnp.log(trace).mean(where=used)) / trace / used.sum(), 0)
    if isinstance(x, Factored):
        rows = (x.factor * jnp.sqrt(weights)[..., None, None]).reshape(-1, d)
        mean = linalg.dense(Factored(rows, jnp.sum(weights * x.shift)))
    else:
        mean = (weights[..., None, None] * linalg.dense(x)).reshape(-1, d, d).sum(0)
    return linalg.add_identity(mean, ~used.any())
