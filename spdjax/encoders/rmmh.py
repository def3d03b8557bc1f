"""Random maximum-margin hashing (Joly and Buisson 2011)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float32, PRNGKeyArray

from spdjax.encoders.base import Centred, Projections, Vectors
from spdjax.encoders.fitting import Fit, Rounds, sample
from spdjax.linalg import matmul

PENALTY = 1000.0  # the support vector machine's C, for points of unit mean squared norm
TOLERANCE = 1e-3
MAX_STEPS = 100_000


class RMMH(Projections, tag="spdjax/RMMH"):
    """For each bit, the widest-margin hyperplane between two random halves of a few rows."""

    offsets: Float32[Array, " bits"]

    @Fit
    @staticmethod
    def fit(
        key: PRNGKeyArray, x: Vectors, bits: int = 64, *, points: int = 32
    ) -> tuple["RMMH", Rounds]:
        """Each bit draws `points` rows. The fit converged if every margin was found."""
        if points % 2:
            raise ValueError(f"points must be even, to make two halves, not {points}")
        sample_key, draw_key = jax.random.split(key)
        train = sample(sample_key, x, least=points, most=bits * points)
        weights, offsets, solved = _hyperplanes(draw_key, train.x, bits, points)
        return RMMH(train.mean, weights, offsets), Rounds(converged=solved)

    def _response(self, projections: Float32[Array, "rows bits"]) -> Float32[Array, "rows bits"]:
        return projections + self.offsets


@partial(jax.jit, static_argnums=(2, 3))
def _hyperplanes(
    key: PRNGKeyArray, x: Centred, bits: int, points: int
) -> tuple[Float32[Array, "columns bits"], Float32[Array, " bits"], Bool[Array, ""]]:
    groups = len(x) // points  # each shuffle of the rows gives this many disjoint draws
    keys = jax.random.split(key, -(-bits // groups))
    shuffles = jax.vmap(lambda key: jax.random.permutation(key, len(x))[: groups * points])(keys)
    draws = shuffles.reshape(-1, points)[:bits]
    unit = jnp.square(x).sum(1).mean()
    kernels = lax.map(lambda rows: matmul(x[rows], x[rows].T) / unit, draws)
    coefficients, offsets, solved = jax.vmap(_widest_margin)(kernels)
    weights = lax.map(lambda args: matmul(args[0], x[args[1]]), (coefficients, draws))
    return weights.T / unit, offsets, solved.all()


def _widest_margin(
    kernel: Float32[Array, "points points"],
) -> tuple[Float32[Array, " points"], Float32[Array, ""], Bool[Array, ""]]:
    """The support vector machine that sets the even points apart from the odd ones.

    It solves the dual problem two coefficients at a time, which it chooses as in
    Fan, Chen and Lin (2005).
    """
    labels = jnp.resize(jnp.array([1, -1], jnp.float32), (len(kernel),))
    low, high = jnp.minimum(PENALTY * labels, 0), jnp.maximum(PENALTY * labels, 0)
    diagonal = kernel.diagonal()
    curvature = jnp.maximum(diagonal[:, None] + diagonal - 2 * kernel, 1e-9)

    def violations(coefficients: Array, slopes: Array) -> tuple[Array, Array]:
        rising = jnp.where(coefficients < high, slopes, -jnp.inf)
        return rising, jnp.where(coefficients > low, slopes, jnp.inf)

    def unsolved(state: tuple) -> Array:
        rising, falling = violations(*state[1:])
        return (state[0] < MAX_STEPS) & (rising.max() - falling.min() > TOLERANCE)

    def step(state: tuple) -> tuple:
        count, coefficients, slopes = state
        rising, falling = violations(coefficients, slopes)
        i = rising.argmax()
        gaps = jnp.maximum(rising[i] - falling, 0)
        j = (gaps**2 / curvature[i]).argmax()
        room = jnp.minimum(high[i] - coefficients[i], coefficients[j] - low[j])
        move = jnp.minimum(gaps[j] / curvature[i, j], room)
        coefficients = coefficients.at[i].add(move).at[j].add(-move)
        return count + 1, coefficients, slopes - move * (kernel[i] - kernel[j])

    count, coefficients, slopes = lax.while_loop(unsolved, step, (0, 0 * labels, labels))
    rising, falling = violations(coefficients, slopes)
    return coefficients, (rising.max() + falling.min()) / 2, jnp.less(count, MAX_STEPS)
