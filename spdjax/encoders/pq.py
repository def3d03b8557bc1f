"""Product quantisation (Jégou, Douze and Schmid 2011)."""

from functools import partial

import jax
from jaxtyping import Array, Float32, PRNGKeyArray

from spdjax.arguments import require_positive
from spdjax.encoders.fitting import Fit, Rounds
from spdjax.encoders.kmeans import Centroids, default_rounds, kmeans
from spdjax.encoders.quantiser import Quantiser, split, training_sample
from spdjax.encoders.rows import Centred, Vectors


class PQ(Quantiser, tag="spdjax/PQ"):
    """One byte for each block of columns, which names the nearest of 256 centroids."""

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray,
        x: Vectors,
        bits: int = 64,
        *,
        symmetric: bool = False,
        rounds: int | None = None,
    ) -> tuple["PQ", Rounds]:
        """The loss is a row's mean squared error. The default is 5 to 8 rounds."""
        train = training_sample(key, x, bits, 256)
        centroids, loss = learn_centroids(train.x, bits // 8, 256, rounds)
        return PQ(train.mean, centroids, None, symmetric), Rounds(loss)


@partial(jax.jit, static_argnums=(1, 2, 3))
def learn_centroids(
    x: Centred, blocks: int, count: int, rounds: int | None
) -> tuple[Centroids, Float32[Array, " rounds"]]:
    rounds = default_rounds(len(x)) if rounds is None else rounds
    require_positive(rounds=rounds)
    return kmeans(split(x, blocks), count, rounds)
