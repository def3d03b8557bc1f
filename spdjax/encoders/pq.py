"""Product quantisation (Jégou, Douze and Schmid 2011)."""

from jaxtyping import PRNGKeyArray

from spdjax.encoders.base import Vectors
from spdjax.encoders.fitting import Fit, Rounds
from spdjax.encoders.kmeans import kmeans
from spdjax.encoders.quantiser import Quantiser, training_sample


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
        centroids, loss = kmeans(train.x, bits // 8, 256, rounds)
        return PQ(train.mean, centroids, None, symmetric), Rounds(loss)
