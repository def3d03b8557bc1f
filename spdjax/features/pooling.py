"""The two SPD matrices of a set's patch tokens: how it looks, and how it changes."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import flax.linen
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spdjax import linalg
from spdjax.linalg.pooling import RIDGE


def appearance(
    tokens: Float[Array, "... frames patches d"],
    mask: Bool[Array, "... frames"] | None = None,
    ridge: float = RIDGE,
) -> Float[Array, "... d d"]:
    """C + ridge·tr(C)·I, with C the covariance of all patches in the frames that `mask` keeps."""
    keep = _kept(tokens, mask)
    return linalg.covariance(_rows(tokens), _rows(keep)[..., 0], ridge)


def change(
    tokens: Float[Array, "... frames patches d"],
    mask: Bool[Array, "... frames"] | None = None,
    ridge: float = RIDGE,
) -> Float[Array, "... d d"]:
    """M + ridge·tr(M)·I, with M the second moment of each patch's step from a frame to the next.

    A step counts if `mask` keeps both of its frames. With no step, the result is zero.
    """
    keep = _kept(tokens, mask)
    keep = _rows(keep[..., 1:, :, :] & keep[..., :-1, :, :])
    steps = jnp.where(keep, _rows(jnp.diff(tokens, axis=-3)), 0)
    count = jnp.maximum(keep.sum(-2, keepdims=True), 1)
    moment = linalg.matmul(steps.mT, steps) / count
    return linalg.add_identity(moment, ridge * linalg.trace(moment))


class AppearancePool(flax.linen.Module):
    """Patch tokens (..., frames, patches, d) to SPD matrices: see `appearance`."""

    ridge: float = RIDGE

    def __call__(self, tokens: Array, mask: Array | None = None) -> Float[Array, "... d d"]:
        return appearance(tokens, mask, self.ridge)


class ChangePool(flax.linen.Module):
    """Patch tokens (..., frames, patches, d) to SPD matrices: see `change`."""

    ridge: float = RIDGE

    def __call__(self, tokens: Array, mask: Array | None = None) -> Float[Array, "... d d"]:
        return change(tokens, mask, self.ridge)


class Moments(NamedTuple):
    """The sums behind both matrices. Those of several runs of frames add up, so they stream."""

    count: int  # of patches
    total: Float[np.ndarray, " d"]
    products: Float[np.ndarray, "d d"]
    steps: int  # of patches, from one frame to the next
    step_products: Float[np.ndarray, "d d"]

    @classmethod
    def of(
        cls,
        tokens: Float[np.ndarray, "frames patches d"],
        before: Float[np.ndarray, "patches d"] | None = None,
    ) -> Self:
        """The sums over consecutive frames. `before` is the frame that precedes them, if any."""
        run = tokens if before is None else np.concatenate([before[None], tokens])
        run = run.astype(np.float32)
        rows, steps = _rows(run[len(run) - len(tokens) :]), _rows(np.diff(run, axis=0))
        return cls(len(rows), rows.sum(0), rows.T @ rows, len(steps), steps.T @ steps)

    @classmethod
    def sum(cls, parts: Iterable[Self]) -> Self:
        """The sums over all of one or more parts."""
        return functools.reduce(lambda a, b: cls(*map(np.add, a, b)), parts)

    @property
    def mean(self) -> Float[np.ndarray, " d"]:
        return self.total / np.float32(max(self.count, 1))

    @property
    def appearance(self) -> Float[np.ndarray, "d d"]:
        """`appearance` with no ridge."""
        scatter = self.products - np.outer(self.mean, self.mean) * np.float32(self.count)
        return scatter / np.float32(max(self.count - 1, 1))

    @property
    def change(self) -> Float[np.ndarray, "d d"]:
        """`change` with no ridge."""
        return self.step_products / np.float32(max(self.steps, 1))


def _kept(tokens: Array, mask: Array | None) -> Bool[Array, "... frames patches 1"]:
    if tokens.ndim < 3:
        raise ValueError(f"expected tokens (..., frames, patches, d), got shape {tokens.shape}")
    if mask is not None and jnp.shape(mask) != tokens.shape[:-2]:
        raise ValueError(f"a mask of shape {jnp.shape(mask)} does not fit tokens {tokens.shape}")
    keep = True if mask is None else jnp.asarray(mask, bool)[..., None, None]
    return jnp.broadcast_to(keep, (*tokens.shape[:-1], 1))


def _rows(x: Any) -> Any:
    """The frames and patches on one axis."""
    *batch, frames, patches, d = x.shape
    return x.reshape(*batch, frames * patches, d)
