"""Optimised product quantisation (Ge, He, Ke and Sun 2013)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.encoders.algebra import polar, principal_components
from spdjax.encoders.base import Centred, Vectors
from spdjax.encoders.fitting import Fit, Rounds
from spdjax.encoders.kmeans import Centroids, first_clusters, join, one_pass, split
from spdjax.encoders.quantiser import Quantiser, training_sample
from spdjax.linalg import matmul

WIDTH = 32
MAX_COLUMNS = 2048  # wider rows are rotated within the span of their principal directions
TRIAL_ROWS, TRIAL_ROUNDS = 8192, 3
SLACK = 1.25  # a new rotation is refused if it raises the error by more than this factor

Rotation = Float32[Array, "columns kept"]
Learned = tuple[Centroids, Rotation, Float32[Array, " rounds"]]


class OPQ(Quantiser, tag="spdjax/OPQ"):
    """Product quantisation after a rotation that is learned with the centroids."""

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray,
        x: Vectors,
        bits: int = 64,
        *,
        symmetric: bool = False,
        width: int = WIDTH,
        rounds: int | None = None,
    ) -> tuple["OPQ", Rounds]:
        """Each block keeps at most `width` directions. By default there are 20 rounds.

        The loss is a row's mean squared error, including what the rotation drops.
        """
        train = training_sample(key, x, bits, 256)
        centroids, rotation, loss = learn_rotation(train.x, bits // 8, 256, rounds, width)
        return OPQ(train.mean, centroids, rotation, symmetric), Rounds(loss)


def learn_rotation(
    x: Centred, blocks: int, count: int, rounds: int | None, width: int = WIDTH
) -> Learned:
    """Alternate k-means and the rotation, from the start that does best in a short trial."""
    rounds = 20 if rounds is None else rounds
    kept = min(x.shape[1], blocks * width)
    if x.shape[1] > MAX_COLUMNS:
        kept = min(kept, max(len(x), blocks))
        directions, scores = (_padded(m, kept) for m in principal_components(x, 2 * kept))
        start = _spread_evenly(scores, blocks, kept)
        centroids, rotation, loss = _alternate(scores, start, blocks, count, rounds)
        dropped = _energy(x) - _energy(scores)
        return centroids, polar(matmul(directions, rotation)), loss + dropped
    trial = x[:TRIAL_ROWS]
    start = min(
        (_keep_order(trial, blocks, kept), _spread_evenly(trial, blocks, kept)),
        key=lambda start: float(_alternate(trial, start, blocks, count, TRIAL_ROUNDS)[2][-1]),
    )
    return _alternate(x, start, blocks, count, rounds)


@partial(jax.jit, static_argnums=(2, 3, 4))
def _alternate(x: Centred, rotation: Rotation, blocks: int, count: int, rounds: int) -> Learned:
    energy, transposed = _energy(x), x.T

    def step(state: tuple, index: Array) -> tuple[tuple, Array]:
        clusters, rotation, kept = state
        clusters, error, decoded = one_pass(clusters, split(kept, blocks), index, rounds)
        target = jnp.pad(join(decoded, kept.shape[1]), ((0, len(x) - len(decoded)), (0, 0)))
        dropped = 0 if kept.shape == x.shape else jnp.maximum(energy - _energy(kept), 0)
        turned = polar(matmul(transposed, target))
        moved = matmul(x, turned)
        # If some rows lie very far out, that product is mostly rounding, and the rotation is bad.
        before, after = (_energy((rows - target)[: len(decoded)]) for rows in (kept, moved))
        chosen = lax.cond(
            after <= SLACK * before, lambda: (turned, moved), lambda: (rotation, kept)
        )
        return (clusters, *chosen), error + dropped

    rotation = polar(rotation)  # fills in directions that were too faint to find
    kept = matmul(x, rotation)
    state = first_clusters(split(kept, blocks), count), rotation, kept
    (clusters, rotation, _), loss = lax.scan(step, state, jnp.arange(rounds))
    return clusters.centroids, rotation, loss


def _keep_order(x: Centred, blocks: int, kept: int) -> Rotation:
    """The start that keeps PQ's own blocks. It suits data whose neighbouring columns correlate."""
    if kept == x.shape[1]:
        return jnp.eye(kept, dtype=jnp.float32)
    parts, width = jnp.array_split(x, blocks, axis=1), kept // blocks
    return block_diag(*(_padded(principal_components(part, width)[0], width) for part in parts))


def _spread_evenly(x: Centred, blocks: int, kept: int) -> Rotation:
    """The start that deals the principal directions out to the blocks. It suits Gaussian data.

    Each block gets about the same product of variances.
    """
    directions, scores = principal_components(x, kept)
    logs = np.log(np.asarray(scores).var(0))
    logs = np.pad(logs - logs.min(), (0, kept - len(logs)))
    room = np.array([len(part) for part in np.array_split(logs, blocks)])
    totals, owners = np.zeros(blocks), np.empty(kept, int)
    for direction, log in enumerate(logs):
        owners[direction] = block = np.where(room > 0, totals, np.inf).argmin()
        totals[block] += log
        room[block] -= 1
    return _padded(directions, kept)[:, np.argsort(owners, stable=True)]


def _padded(m: Array, columns: int) -> Array:
    return jnp.pad(m, ((0, 0), (0, max(columns - m.shape[1], 0))))


@jax.jit
def _energy(x: Centred) -> Float32[Array, ""]:
    return jnp.square(x).sum(1).mean()
