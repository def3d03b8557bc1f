"""An integrator with fixed steps, which unlike an adaptive one has derivatives in either mode."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

_STEPS = {"float32": 24, "float64": 384}
_STAGES = (0, 1 / 2, 1 / 2, 1), (1 / 6, 1 / 3, 1 / 3, 1 / 6)  # These are times and weights.


def integrate(slope: Callable[[Array, Array], Array], start: Array) -> Array:
    """y(1), where y(0) = `start` and y′(t) = `slope(y, t)`, by the method of order 4."""
    steps = _STEPS[start.dtype.name]
    stages = jnp.array(_STAGES, start.dtype).T / steps

    @jax.checkpoint
    def step(y: Array, t: Array) -> tuple[Array, None]:
        def stage(last: Array, row: Array) -> tuple[Array, Array]:
            new = slope(y + row[0] * last, t + row[0])
            return new, row[1] * new

        return y + lax.scan(stage, jnp.zeros_like(y), stages)[1].sum(0), None

    return lax.scan(step, start, jnp.arange(steps, dtype=start.dtype) / steps)[0]
