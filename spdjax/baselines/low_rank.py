"""Sets as FᵀF + λI with orthogonal rows in F, and the distances that this form makes cheap.

Any SPD matrix has that form, with λ its least eigenvalue. A set of few frames has few rows, also
when it arrives as a matrix, and two such sets differ by a multiple of I outside their joint span.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from spdjax import data, linalg
from spdjax.geometry import airm, stein
from spdjax.geometry.airm import squared_log_norm
from spdjax.linalg import matmul
from spdjax.linalg.factorisations import cholesky, eigh
from spdjax.linalg.lapack import guarded
from spdjax.linalg.products import add_identity, diagonal

_CHUNK = 256
_MARGIN = 64
_ROUNDING = 8  # in units of eps·trace: eigenvalues closer than this are taken as equal


class LowRank(NamedTuple):
    """Σ excess·vvᵀ + shift·I, over the orthonormal (or zero) rows v of `vectors`."""

    excess: Float[Array, "... rank"]
    vectors: Float[Array, "... rank d"]
    shift: Float[Array, "..."]

    def factored(self) -> linalg.Factored:
        return linalg.Factored(jnp.sqrt(self.excess)[..., None] * self.vectors, self.shift)


def least_eigenvalue(x: linalg.Symmetric) -> Float[Array, "..."]:
    """The floor to which the smallest eigenvalues of a singular matrix are raised."""
    trace = linalg.trace(x)
    return _ROUNDING * jnp.finfo(trace.dtype).eps * jnp.where(trace > 0, trace, 1)


def decompose(sets: data.Sets) -> LowRank:
    """The sets in that form, padded to the highest rank among them."""
    longest = sets.lengths.max() if isinstance(sets, data.ImageSets) else sets.features
    each = partial(_decompose, rank=int(min(longest, sets.features)))
    chunks = []
    for start in range(0, len(sets), _CHUNK):
        excess, vectors, shift = data.map_pooled(each, sets.take(slice(start, start + _CHUNK)))
        rank = max(np.count_nonzero(excess, 1).max(), 1)
        chunks.append((excess[:, :rank], vectors[:, :rank].copy(), shift))
    rank = max(excess.shape[1] for excess, _, _ in chunks)
    padded = ((_padded(excess, rank), _padded(vectors, rank), s) for excess, vectors, s in chunks)
    return LowRank(*map(jnp.concatenate, zip(*padded, strict=True)))


@guarded
def _left_singular(x: Array) -> tuple[Array, Array]:
    columns, singular, _ = jnp.linalg.svd(x, full_matrices=False)
    return columns, singular


def _padded(x: Array, rank: int) -> Array:
    return jnp.pad(x, [(0, 0), (0, max(rank - x.shape[1], 0)), (0, 0)][: x.ndim])[:, :rank]


@partial(jax.jit, static_argnames="rank")
def _decompose(x: linalg.Factored | linalg.Bounded, rank: int) -> LowRank:
    noise = least_eigenvalue(x)
    if isinstance(x, linalg.Factored):
        columns, singular = _left_singular(x.factor.mT)
        excess, vectors, shift = singular**2, columns.mT, x.shift
    else:
        values, columns = eigh(x.matrix)
        shift = values.mean(-1, where=values <= values[:, :1] + noise[:, None])
        excess, vectors = values[:, ::-1] - shift[:, None], columns.mT[:, ::-1]
    excess = jnp.where(excess > noise[:, None], excess, 0)
    return LowRank(_padded(excess, rank), _padded(vectors, rank), jnp.maximum(shift, noise))


def prepare(x: LowRank, metric: str) -> tuple[Any, Callable[[Any, Any], Array]]:
    """A pytree with a row for each set, and the squared distance between two of its rows."""
    rank, d = x.vectors.shape[1:]
    if 2 * rank < d:
        return x, _airm if metric == "airm" else _stein
    geometry = airm if metric == "airm" else stein
    return _whole(x, geometry.prepare), geometry.squared


@partial(jax.jit, static_argnums=1)
def _whole(x: LowRank, prepare: Callable[[Array], Any]) -> Any:
    return lax.map(lambda one: prepare(linalg.dense(one.factored())), x)


def _overlap(a: LowRank, b: LowRank) -> Float[Array, "... rank rank"]:
    """The factor of `b`, along the vectors of `a`."""
    return jnp.sqrt(b.excess)[..., None] * matmul(b.vectors, a.vectors.mT)


def _less(excess: Array, x: Array) -> Array:
    """diag(excess) − XXᵀ."""
    return excess[..., None] * jnp.eye(excess.shape[-1], dtype=x.dtype) - matmul(x, x.mT)


def _airm(a: LowRank, b: LowRank) -> Array:
    """The squared affine-invariant distance, by `squared_log_norm` within the joint span.

    Outside that span both matrices are multiples of I, so each direction adds the same amount.
    """
    rank, d = a.vectors.shape[-2:]
    overlap = _overlap(a, b)
    # The part of b outside a's span. Where the spans meet it is singular, and needs the margin.
    margin = _MARGIN * jnp.finfo(overlap.dtype).eps * (b.excess + b.shift[..., None])
    outside = cholesky(_less(b.excess + margin, overlap))
    rows = jnp.concatenate([overlap, outside], -1)
    whiten = (jnp.concatenate([a.excess, 0 * a.excess], -1) + a.shift[..., None]) ** -0.5
    white = add_identity(matmul(rows.mT, rows), b.shift) * whiten[..., None] * whiten[..., None, :]
    return squared_log_norm(white) + (d - 2 * rank) * jnp.log(b.shift / a.shift) ** 2


def _stein(a: LowRank, b: LowRank) -> Array:
    """The Stein divergence, by the determinant lemma for the rows of `a` and then those of `b`."""
    shift = (a.shift + b.shift)[..., None]
    shared = _overlap(a, b) * jnp.sqrt(a.excess / (a.excess + shift))[..., None, :]
    pivots = diagonal(cholesky(_less(b.excess + shift, shared))) ** 2
    own = jnp.log1p(a.excess / a.shift[..., None]) + jnp.log1p(b.excess / b.shift[..., None])
    rows = jnp.sum(jnp.log1p(a.excess / shift) + jnp.log(pivots / shift) - own / 2, -1)
    return rows + a.vectors.shape[-1] * jnp.log(jnp.cosh(jnp.log(a.shift / b.shift) / 2))
