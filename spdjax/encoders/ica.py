"""Hashing by independent components that keep neighbours close.

It follows the idea of He, Radhakrishnan, Chang and Bauer (2011), but does not reproduce it.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.encoders.algebra import polar, principal_components, random_rotation
from spdjax.encoders.base import Projections, Vectors
from spdjax.encoders.fitting import Fit, Rounds, require_columns, sample
from spdjax.linalg import matmul
from spdjax.linalg.squares import accurate_squared_distances

GAUSSIAN_LOG_COSH = 0.3745672
GRAPH_ROWS = 4096
NEIGHBOURS = 10

Scores = Float32[Array, "rows rank"]


class ICAHashing(Projections, tag="spdjax/ICAHashing"):
    """The signs of uncorrelated projections that are far from Gaussian, and alike in neighbours."""

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray, x: Vectors, bits: int = 64, *, gamma: float = 30.0, rounds: int = 50
    ) -> tuple["ICAHashing", Rounds]:
        """The loss is the mean, over projections y, of γ·roughness − non-Gaussianity.

        Roughness is half the mean of (yᵢ − yⱼ)² over neighbours, and non-Gaussianity is how far the
        mean of log cosh y is from a Gaussian's. At `gamma=0` this is FastICA.
        """
        require_columns(x, bits, needed=bits)
        if not 0 <= gamma < jnp.inf:
            raise ValueError(f"gamma must be a number from 0 up, not {gamma}")
        sample_key, start_key = jax.random.split(key)
        train = sample(sample_key, x)
        # All bases of one space are equally rough, so the graph matters only with spare directions.
        directions, scores = principal_components(train.x, 2 * bits if gamma else bits)
        unmixing, loss = _unmix(start_key, scores, float(gamma), bits, rounds)
        return ICAHashing(train.mean, matmul(directions, unmixing)), Rounds(loss)


@partial(jax.jit, static_argnums=(3, 4))
def _unmix(
    key: PRNGKeyArray, scores: Scores, gamma: float, bits: int, rounds: int
) -> tuple[Float32[Array, "rank bits"], Float32[Array, " rounds"]]:
    deviations = scores.std(0)
    white = scores / deviations
    rough = gamma * _roughness(scores[:GRAPH_ROWS], white[:GRAPH_ROWS])
    ceiling = jnp.linalg.eigvalsh(rough)[-1]
    transposed = white.T

    def step(w: Array, _: None) -> tuple[Array, Array]:
        y = matmul(white, w)
        slopes = jnp.tanh(y)
        contrast = (abs(y) - jnp.log1p(abs(slopes))).mean(0) - GAUSSIAN_LOG_COSH
        fast_ica = matmul(transposed, slopes) / len(y) - (1 - slopes**2).mean(0) * w
        rough_w = matmul(rough, w)
        loss = ((w * rough_w).sum(0) - abs(contrast)).mean()
        # The second term is a power iteration toward the least rough directions.
        return polar(jnp.sign(contrast) * fast_ica + 2 * (ceiling * w - rough_w)), loss

    rank = scores.shape[1]
    leading = min(rank, bits)
    start = jnp.pad(random_rotation(key, leading, bits), ((0, rank - leading), (0, 0)))
    w, loss = lax.scan(step, start, length=rounds)
    return w / deviations[:, None], loss


def _roughness(scores: Scores, white: Scores) -> Float32[Array, "rank rank"]:
    """ZᵀLZ divided by twice the number of edges, where L is the neighbour graph's Laplacian."""
    count = min(NEIGHBOURS, len(scores) - 1)
    # Each row is among its own neighbours, which adds zero. It stays in, because XLA sorts every
    # distance if the result of `top_k` is sliced.
    neighbours = lax.top_k(-accurate_squared_distances(scores, scores), count + 1)[1]
    steps = lax.collapse(white[:, None] - white[neighbours], 0, 2)
    return matmul(steps.T, steps) / (2 * count * len(scores))
