"""Riemannian batch normalisation (Brooks et al. 2019; with the variance, Kobler et al. 2022)."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax import geometry, linalg


class SPDBatchNorm(nn.Module):
    """Move the batch's mean to a learned matrix and, with `variance`, set its spread too.

    All leading axes form the batch. The running statistics are in the `batch_stats` collection.
    The learned mean is exp(`bias`) and the spread exp(`log_scale`), so any optimiser serves.

    Attributes:
        metric: "airm" for the affine-invariant metric, or "logeuclid".
        momentum: The share of the running statistics that each batch leaves.
        axis_name: The axis of `shard_map` or `vmap` over which the batch is spread, if any.
    """

    metric: Literal["airm", "logeuclid"] = "airm"
    variance: bool = False
    momentum: float = 0.9
    epsilon: float = 1e-5
    use_running_average: bool | None = None
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, x: linalg.Symmetric, use_running_average: bool | None = None
    ) -> Float[Array, "... d d"]:
        if self.metric not in ("airm", "logeuclid"):
            raise ValueError(f"metric must be 'airm' or 'logeuclid', not {self.metric!r}")
        frozen = self.use_running_average if use_running_average is None else use_running_average
        updating = not frozen and not self.is_initializing()
        x = linalg.dense(x)
        d = x.shape[-1]
        running_mean = self.variable("batch_stats", "mean", jnp.eye, d, dtype=x.dtype)
        bias = linalg.sym(self.param("bias", nn.initializers.zeros, (d, d), x.dtype))

        mean = jnp.asarray(running_mean.value)
        if not frozen:
            mean = geometry.mean(self._whole(x).reshape(-1, d, d), metric=self.metric)
        if updating:
            moved = geometry.geodesic(running_mean.value, mean, 1 - self.momentum, self.metric)
            running_mean.value = lax.stop_gradient(moved)

        if self.metric == "logeuclid":
            logs = linalg.logm(x) - linalg.logm(mean)
            return linalg.expm(self._rescaled(logs, frozen, updating) + bias)
        centred = linalg.congruence(x, linalg.powm(mean, -0.5))
        if self.variance:
            centred = linalg.expm(self._rescaled(linalg.logm(centred), frozen, updating))
        return linalg.congruence(centred, linalg.expm(bias / 2))

    def _rescaled(self, logs: Array, frozen: bool | None, updating: bool) -> Array:
        """Centred logarithms, with the learned spread in place of their own."""
        if not self.variance:
            return logs
        running = self.variable("batch_stats", "variance", jnp.ones, (), logs.dtype)
        variance = running.value if frozen else self._whole(jnp.sum(logs**2, (-2, -1))).mean()
        if updating:
            running.value += (1 - self.momentum) * (lax.stop_gradient(variance) - running.value)
        scale = jnp.exp(self.param("log_scale", nn.initializers.zeros, (), logs.dtype))
        return logs * scale * lax.rsqrt(variance + self.epsilon)

    def _whole(self, x: Array) -> Array:
        alone = self.axis_name is None or self.is_initializing()
        return x if alone else lax.all_gather(x, self.axis_name)
