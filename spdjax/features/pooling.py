"""The two SPD matrices of a set's patch tokens: how it looks, and how it changes."""

import flax.linen
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from spdjax import linalg
from spdjax.linalg.pooling import RIDGE


def appearance(
    tokens: Float[Array, "... frames patches d"],
    mask: Bool[Array, "... frames"] | None = None,
    ridge: float = RIDGE,
    *,
    weights: Float[ArrayLike, " patches"] = 1.0,
) -> Float[Array, "... d d"]:
    """C + ridge·tr(C)·I, with C the covariance of all patches in the frames that `mask` keeps.

    `weights` say how much each patch counts, as `aweights` do in `numpy.cov`.
    """
    rows, fractions = _weighted_rows(tokens, _weights(tokens, mask, weights))
    centred = rows - jnp.sum(fractions * rows, -2, keepdims=True)
    unbiased = 1 - jnp.sum(fractions**2, -2, keepdims=True)
    return _ridged_moment(centred, fractions / jnp.where(unbiased > 0, unbiased, 1), ridge)


def change(
    tokens: Float[Array, "... frames patches d"],
    mask: Bool[Array, "... frames"] | None = None,
    ridge: float = RIDGE,
    *,
    weights: Float[ArrayLike, " patches"] = 1.0,
    by_length: bool = False,
) -> Float[Array, "... d d"]:
    """M + ridge·tr(M)·I, with M the second moment of each patch's step from a frame to the next.

    A step counts if `mask` keeps both of its frames, and with no step the result is zero. With
    `by_length`, a step's weight is multiplied by its length, so that what moves most counts most.
    """
    each = _weights(tokens, mask, weights)
    each = jnp.minimum(each[..., 1:, :, :], each[..., :-1, :, :])
    steps = jnp.where(each > 0, jnp.diff(tokens, axis=-3), 0)
    if by_length:
        squares = jnp.sum(steps**2, -1, keepdims=True)
        each = jnp.where(squares > 0, each * jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)
    return _ridged_moment(*_weighted_rows(steps, each), ridge)


def central_patches(rows: int, columns: int) -> Int[np.ndarray, " patches"]:
    """The numbers of the patches inside the ellipse that touches the sides of a grid.

    The corners are a fifth of the network's work, but would have a twentieth of the weight.
    """
    return np.flatnonzero(_squared_radii(rows, columns) < 1)


def central_weights(rows: int, columns: int, focus: float = 0.5) -> Float[np.ndarray, " patches"]:
    """Gaussian weights for the `central_patches`, since subjects tend to be near the centre.

    `focus` is their deviation, as a fraction of half the picture's side.
    """
    squares = _squared_radii(rows, columns)[central_patches(rows, columns)]
    return np.exp(-squares / (2 * focus**2), dtype=np.float32)


class AppearancePool(flax.linen.Module):
    """Patch tokens (..., frames, patches, d) to SPD matrices: see `appearance`."""

    ridge: float = RIDGE

    def __call__(
        self, tokens: Array, mask: Array | None = None, weights: ArrayLike = 1.0
    ) -> Float[Array, "... d d"]:
        return appearance(tokens, mask, self.ridge, weights=weights)


class ChangePool(flax.linen.Module):
    """Patch tokens (..., frames, patches, d) to SPD matrices: see `change`."""

    ridge: float = RIDGE
    by_length: bool = False

    def __call__(
        self, tokens: Array, mask: Array | None = None, weights: ArrayLike = 1.0
    ) -> Float[Array, "... d d"]:
        return change(tokens, mask, self.ridge, weights=weights, by_length=self.by_length)


def _weights(tokens: Array, mask: Array | None, weights: ArrayLike) -> Float[Array, "... 1"]:
    """The weight of each token, which is 0 where it is masked."""
    if tokens.ndim < 3:
        raise ValueError(f"expected tokens (..., frames, patches, d), got shape {tokens.shape}")
    if mask is not None and jnp.shape(mask) != tokens.shape[:-2]:
        raise ValueError(f"a mask of shape {jnp.shape(mask)} does not fit tokens {tokens.shape}")
    kept = True if mask is None else jnp.asarray(mask, bool)[..., None]
    each = jnp.where(kept, jnp.asarray(weights, jnp.promote_types(tokens.dtype, "float32")), 0)
    return jnp.broadcast_to(each, tokens.shape[:-1])[..., None]


def _weighted_rows(tokens: Array, weights: Array) -> tuple[Array, Array]:
    """The tokens of all frames on one axis, and their weights as fractions of the whole."""
    *batch, frames, patches, d = tokens.shape
    rows = jnp.where(weights > 0, tokens, 0).reshape(*batch, frames * patches, d)
    weights = weights.reshape(*batch, frames * patches, 1)
    total = weights.sum(-2, keepdims=True)
    return rows, weights / jnp.where(total > 0, total, 1)


def _ridged_moment(rows: Array, fractions: Array, ridge: float) -> Float[Array, "... d d"]:
    moment = linalg.sym(linalg.matmul((fractions * rows).mT, rows))
    return linalg.add_identity(moment, ridge * linalg.trace(moment))


def _squared_radii(rows: int, columns: int) -> Float[np.ndarray, " rows*columns"]:
    down, across = ((2 * np.arange(count) + 1) / count - 1 for count in (rows, columns))
    return (down[:, None] ** 2 + across**2).ravel()
