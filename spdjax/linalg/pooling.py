"""Covariance pooling: a set of frames becomes one SPD matrix."""

from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from spdjax._meshes import auto_sharded
from spdjax.linalg.forms import Factored, dense
from spdjax.linalg.products import floating, matmul

RIDGE = 1e-3  # By the field's convention, the ridge is this fraction of the trace.

Shrinkage = float | Literal["ledoit-wolf", "oas"] | None


@partial(jax.jit, static_argnames=("shrinkage", "keep_mean"))
@auto_sharded()
def covariance(
    frames: Float[ArrayLike, "... n d"],
    mask: Bool[ArrayLike, "... n"] | None = None,
    ridge: float = RIDGE,
    *,
    shrinkage: Shrinkage = None,
    keep_mean: bool = False,
) -> Float[Array, "... d d"]:
    """C + ridge·tr(C)·I, with C the sample covariance of the frames that `mask` keeps.

    A `shrinkage` s, given or estimated, first turns C into (1 − s)·C + s·tr(C)/d·I. With
    `keep_mean`, the ridge goes on the Gaussian embedding [[C + μμᵀ, μ], [μᵀ, 1]], of width d + 1.
    """
    return dense(factored_covariance(frames, mask, ridge, shrinkage=shrinkage, keep_mean=keep_mean))


@partial(jax.jit, static_argnames=("shrinkage", "keep_mean"))
@auto_sharded()
def factored_covariance(
    frames: Float[ArrayLike, "... n d"],
    mask: Bool[ArrayLike, "... n"] | None = None,
    ridge: float = RIDGE,
    *,
    shrinkage: Shrinkage = None,
    keep_mean: bool = False,
) -> Factored:
    """`covariance`, without forming the d × d matrix."""
    frames = floating(frames)
    if frames.ndim < 2:
        raise ValueError(f"expected frames (..., n, d), got shape {frames.shape}")
    mask = jnp.ones(frames.shape[:-1], bool) if mask is None else jnp.asarray(mask, bool)
    if mask.shape != frames.shape[:-1]:
        raise ValueError(f"a mask of shape {mask.shape} does not fit frames {frames.shape}")
    keep = mask[..., None]
    count = jnp.maximum(keep.sum(-2, keepdims=True, dtype=frames.dtype), 1)
    mean = jnp.where(keep, frames, 0).sum(-2, keepdims=True) / count
    factor = jnp.where(keep, frames - mean, 0) / jnp.sqrt(jnp.maximum(count - 1, 1))
    trace = jnp.sum(factor**2, (-2, -1))
    shift = ridge * trace
    if shrinkage is not None:
        s = _intensity(shrinkage, factor, trace, count[..., 0, 0])
        kept = jnp.where(s < 1, jnp.sqrt(jnp.where(s < 1, 1 - s, 1)), 0)
        factor, shift = factor * kept[..., None, None], shift + s * trace / frames.shape[-1]
    if keep_mean:
        rows = jnp.concatenate([factor, mean], -2)
        factor = jnp.concatenate([rows, jnp.zeros_like(rows[..., :1]).at[..., -1, :].set(1)], -1)
    return Factored(factor, shift)


def _intensity(
    shrinkage: Shrinkage,
    factor: Float[Array, "... n d"],
    trace: Float[Array, "..."],
    count: Float[Array, "..."],
) -> Float[Array, "..."]:
    """The shrinkage s of each set: the given number, or the named estimate."""
    if isinstance(shrinkage, int | float) and 0 <= shrinkage <= 1:
        return jnp.full_like(trace, shrinkage)
    n, d = factor.shape[-2:]
    unit = factor / jnp.sqrt(jnp.where(trace > 0, trace, 1))[..., None, None]  # tr C = 1
    norm = jnp.sum((matmul(unit, unit.mT) if n < d else matmul(unit.mT, unit)) ** 2, (-2, -1))
    spread = norm - 1 / d  # ‖C − I/d‖²
    if shrinkage == "ledoit-wolf":
        noise = jnp.sum(jnp.sum(unit**2, -1) ** 2, -1) - norm / count
    elif shrinkage == "oas":
        noise = (norm + 1) / (count + 1)
    else:
        raise ValueError(f"shrinkage must be 0 to 1, 'ledoit-wolf' or 'oas', not {shrinkage!r}")
    return jnp.clip(noise / jnp.where(spread > 0, spread, 1), 0, 1)
