"""Check the values in sets quickly on the device, and explain a failure on the host."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spdjax import linalg
from spdjax.data.sets import TOLERANCE, Matrices, Sets, is_symmetric
from spdjax.linalg.products import diagonal


@partial(jax.jit, static_argnums=1)
def screen(matrices: Float[Array, "n d d"], eps: float) -> Float[Array, " n"]:
    """`eps` for each finite, symmetric matrix whose eigenvalues reach it, and −∞ for the others."""
    size = diagonal(matrices).max(-1)[:, None, None]
    symmetric = jnp.all(jnp.abs(matrices - matrices.mT) <= TOLERANCE * size, (-2, -1))
    return jnp.where(symmetric & linalg.at_least(matrices, eps), eps, -jnp.inf).astype(size.dtype)


def diagnose(sets: Sets, row: int, dtype: np.dtype) -> None:
    """Raise a ValueError if a set that failed the screen is unusable, and not merely singular."""
    name, values = sets.describe(row), sets[row].astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinite values")
    size = np.abs(values).max()
    if not isinstance(sets, Matrices) or size > np.finfo(dtype).max:
        raise ValueError(f"{name} holds values up to {size:.3g}, which overflow {dtype}: rescale")
    if not is_symmetric(values):
        raise ValueError(
            f"{name} is not a symmetric matrix; if it holds frames, "
            "use spdjax.data.ImageSets.from_arrays"
        )
    slack = TOLERANCE * np.linalg.norm(values) or 1.0
    try:
        np.linalg.cholesky(values + slack * np.eye(len(values)))
    except np.linalg.LinAlgError:
        raise ValueError(
            f"{name} is not positive semi-definite: "
            f"it has an eigenvalue of {np.linalg.eigvalsh(values)[0]:.3g}"
        ) from None


def require_change(sets: Sets) -> None:
    """Refuse to train if no set varies, since the covariances then hold only rounding errors."""
    if isinstance(sets, Matrices) or not len(sets):
        return
    if not any((frames != frames[0]).any() for frames in sets):
        raise ValueError(
            f"there is nothing to learn from these {len(sets):,} sets: this method compares sets "
            "by how their frames vary, and each repeats one frame"
        )
