"""Single layers. Each computes its literal formula, over any leading batch axes.

A layer with a `forward_mode` field needs it set to run under `jax.jvp` or `jax.jacfwd`.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from spdjax import linalg
from spdjax.linalg import Factored, Symmetric
from spdjax.linalg.pooling import RIDGE


class CovariancePool(nn.Module):
    """Frames (..., n, d) to SPD matrices: see `linalg.covariance`.

    With `factored`, the result is a `linalg.Factored`, on which the networks are fastest.
    """

    ridge: float = RIDGE
    shrinkage: linalg.Shrinkage = None
    keep_mean: bool = False
    factored: bool = False

    def __call__(
        self, frames: Float[Array, "... n d"], mask: Bool[Array, "... n"] | None = None
    ) -> Float[Array, "... d d"] | Factored:
        pool = linalg.factored_covariance if self.factored else linalg.covariance
        return pool(frames, mask, self.ridge, shrinkage=self.shrinkage, keep_mean=self.keep_mean)


class BiMap(nn.Module):
    """WᵀXW, for a weight with `features` orthonormal columns. Train it with `spdjax.optim`."""

    features: int

    def __call__(self, x: Symmetric) -> Float[Array, "... k k"]:
        return linalg.congruence(x, self.weight(linalg.width(x), linalg.dtype(x)))

    @nn.compact
    def weight(
        self, width: int, dtype: jnp.dtype, start: Float[Array, "d k"] | None = None
    ) -> Float[Array, "d k"]:
        """W, for input of this width and type. It starts at `start`, or else at random."""
        init = _orthonormal if start is None else nn.initializers.constant(start)
        return self.param("stiefel", init, (width, self.features), dtype)


class MultiBiMap(nn.Module):
    """BiMap over channels (..., c, d, d), with a weight for each.

    Given `channels`, it makes that many, each a sum over the input channels: Σᵢ WₒᵢᵀXᵢWₒᵢ.
    """

    features: int
    channels: int | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "... c d d"]) -> Float[Array, "... channels k k"]:
        x = linalg.dense(x)
        if x.ndim < 3:
            raise ValueError(f"expected matrices in channels (..., c, d, d), got shape {x.shape}")
        shape = (*x.shape[-3:-1], self.features)
        if self.channels is None:
            return linalg.congruence(x, self.param("stiefel", _orthonormal, shape, x.dtype))
        weights = self.param("stiefel", _orthonormal, (self.channels, *shape), x.dtype)
        return linalg.congruence(x[..., None, :, :, :], weights).sum(-3)


class ReEig(nn.Module):
    """Raise the eigenvalues to at least `eps`."""

    eps: float = 1e-4
    forward_mode: bool = False

    def __call__(self, x: Symmetric) -> Float[Array, "... d d"]:
        return linalg.rectify(x, self.eps, forward_mode=self.forward_mode)


class LogEig(nn.Module):
    """The matrix logarithm."""

    forward_mode: bool = False

    def __call__(self, x: Symmetric) -> Float[Array, "... d d"]:
        return linalg.logm(x, forward_mode=self.forward_mode)


class ExpEig(nn.Module):
    """The matrix exponential."""

    forward_mode: bool = False

    def __call__(self, x: Symmetric) -> Float[Array, "... d d"]:
        return linalg.expm(x, forward_mode=self.forward_mode)


class PowerEig(nn.Module):
    """Matrix-power normalisation, Xᵖ."""

    power: float = 0.5
    forward_mode: bool = False

    def __call__(self, x: Symmetric) -> Float[Array, "... d d"]:
        return linalg.powm(x, self.power, forward_mode=self.forward_mode)


class TraceNorm(nn.Module):
    """X / tr X. A zero matrix stays zero."""

    def __call__(self, x: Symmetric) -> Float[Array, "... d d"]:
        trace = linalg.trace(x)[..., None, None]
        return linalg.dense(x) / jnp.where(trace > 0, trace, 1)


class Shrinkage(nn.Module):
    """(1 − s)·X + s·tr(X)/d·I. With `learn`, s is trained from `intensity`."""

    intensity: float = 0.1
    learn: bool = False

    @nn.compact
    def __call__(self, x: Symmetric) -> Float[Array, "... d d"]:
        if not 0 <= self.intensity <= 1 or (self.learn and self.intensity in (0, 1)):
            raise ValueError(f"the intensity must lie between 0 and 1, not {self.intensity}")
        s: float | Array = self.intensity
        if self.learn:
            start = nn.initializers.constant(math.log(self.intensity / (1 - self.intensity)))
            s = nn.sigmoid(self.param("logit", start, (), linalg.dtype(x)))
        return linalg.add_identity((1 - s) * linalg.dense(x), s * linalg.trace(x) / linalg.width(x))


class SPDDropout(nn.Module):
    """Drop features at `rate`: their rows and columns become 0, and their variances `eps`.

    The rest is scaled by 1 / (1 − rate). It draws from the `dropout` key.
    """

    rate: float
    eps: float = 1e-4
    deterministic: bool | None = None

    @nn.compact
    def __call__(self, x: Symmetric, deterministic: bool | None = None) -> Float[Array, "... d d"]:
        if not 0 <= self.rate < 1:
            raise ValueError(f"the rate must be at least 0 and below 1, not {self.rate}")
        x = linalg.dense(x)
        if nn.merge_param("deterministic", self.deterministic, deterministic):
            return x
        keep = jax.random.bernoulli(self.make_rng("dropout"), 1 - self.rate, x.shape[:-1])
        dropped = self.eps * jnp.eye(x.shape[-1], dtype=x.dtype)
        return jnp.where(keep[..., :, None] & keep[..., None, :], x / (1 - self.rate), dropped)


class Vech(nn.Module):
    """The isometric half-vectorisation: see `linalg.vech`."""

    def __call__(self, x: Symmetric) -> Float[Array, "... d*(d+1)/2"]:
        return linalg.vech(linalg.dense(x))


def _orthonormal(key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> Float[Array, "... d k"]:
    *batch, width, features = shape
    if not 0 < features <= width:
        raise ValueError(f"a BiMap cannot map width {width} to {features}: it can only narrow")
    return jax.random.orthogonal(key, width, tuple(batch), dtype, m=features)
