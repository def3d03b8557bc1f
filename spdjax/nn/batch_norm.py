"""Riemannian batch normalisation (Brooks et al. 2019; with the variance, Kobler et al. 2022)."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from spdjax import geometry, linalg
from spdjax.nn.domains import Domains


class SPDBatchNorm(nn.Module):
    """Move the batch's mean to a learned matrix and, with `variance`, set its spread too.

    The leading axes form the batch. The running statistics are in the `batch_stats` collection.
    They are also used in training for a batch or a domain with only one matrix. The learned mean is
    exp(`bias`) and the learned spread is exp(`log_scale`), so any optimiser can train them.

    Attributes:
        metric: "airm" for the affine-invariant metric, or "logeuclid".
        momentum: The fraction of the running statistics that remains after a batch.
        use_running_average: False to train, and True to evaluate. Give it here or in the call.
        axis_name: The axis of `shard_map` or `vmap` over which the batch is spread, if any.
        by_channel: Whether each channel of (..., c, d, d) has its own statistics and parameters.
        domains: The number of domains, such as recording sessions, that have their own statistics.
            The call then takes the `domain` of each matrix, counted from 0.
        use_bias: False freezes the bias, so that the output's mean stays the identity.
        mean_steps: Estimate the affine-invariant mean by this many Karcher steps from the
            arithmetic mean. By default it is exact.
        detach_mean: Pass no gradient through the batch's mean.
        forward_mode: Allow `jax.jvp` and `jax.jacfwd`, as in `linalg.logm`.
    """

    metric: Literal["airm", "logeuclid"] = "airm"
    variance: bool = False
    momentum: float = 0.9
    epsilon: float = 1e-5
    use_running_average: bool | None = None
    axis_name: str | None = None
    by_channel: bool = False
    domains: int | None = None
    use_bias: bool = True
    mean_steps: int | None = None
    detach_mean: bool = False
    forward_mode: bool = False

    @nn.compact
    def __call__(
        self,
        x: linalg.Symmetric,
        use_running_average: bool | None = None,
        *,
        domain: Int[ArrayLike, "..."] | None = None,
    ) -> Float[Array, "... d d"]:
        if self.metric not in ("airm", "logeuclid"):
            raise ValueError(f"metric must be 'airm' or 'logeuclid', not {self.metric!r}")
        if (domain is None) != (self.domains is None):
            raise ValueError("SPDBatchNorm(domains=...) and a call with domain=... go together")
        training = self._is_training(use_running_average)
        x = linalg.dense(x)
        if self.by_channel and x.ndim < 3:
            raise ValueError(f"expected matrices in channels (..., c, d, d), got shape {x.shape}")
        shape, first = x.shape, -3 if self.by_channel else -2
        ids = 0 if domain is None else domain
        domains = Domains.of(
            ids, self.domains or 1, shape[:first], self.axis_name, self.forward_mode
        )
        x = x.reshape(-1, *shape[first:])

        identity = jnp.broadcast_to(jnp.eye(shape[-1], dtype=x.dtype), shape[first:])
        seen = self._mean(x, domains) if training else None
        between = partial(geometry.geodesic, metric=self.metric)
        mean = self._tracked("mean", identity, seen, domains, between)
        if self.metric == "logeuclid":
            logs = self._log(x) - domains.each(self._log(mean))
            logs = self._rescaled(logs, domains, training) if self.variance else logs
            return self._exp(logs + self._bias(x) if self.use_bias else logs).reshape(shape)
        x = domains.whitened(x, mean)
        if self.variance:
            x = self._exp(self._rescaled(self._log(x), domains, training))
        if self.use_bias:
            x = linalg.congruence(x, self._exp(self._bias(x) / 2))
        return x.reshape(shape)

    def _is_training(self, use_running_average: bool | None) -> bool:
        mode = self.use_running_average if use_running_average is None else use_running_average
        if mode is None and not self.is_initializing():
            raise ValueError(
                "SPDBatchNorm needs use_running_average: False to train, or True to evaluate"
            )
        return not mode and not self.is_initializing()

    def _mean(self, x: Float[Array, "n ... d d"], domains: Domains) -> Array:
        x = lax.stop_gradient(x) if self.detach_mean else x
        if self.metric == "logeuclid":
            return self._exp(domains.average(self._log(x)))
        if self.mean_steps is None:
            return domains.mean(x)
        return domains.rough_mean(x, self.mean_steps)

    def _rescaled(self, logs: Float[Array, "n ... d d"], domains: Domains, training: bool) -> Array:
        """Centred logarithms, with the learned spread in place of their own."""
        ones = jnp.ones(logs.shape[1:-2], logs.dtype)
        seen = domains.average(jnp.sum(logs**2, (-2, -1))) if training else None
        variance = self._tracked("variance", ones, seen, domains, lambda a, b, t: a + t * (b - a))
        log_scale = self.param("log_scale", nn.initializers.zeros, ones.shape, logs.dtype)
        scale = jnp.exp(log_scale.astype(logs.dtype)) * lax.rsqrt(variance + self.epsilon)
        return logs * domains.each(scale)[..., None, None]

    def _log(self, x: Array) -> Array:
        return linalg.logm(x, forward_mode=self.forward_mode)

    def _exp(self, x: Array) -> Array:
        return linalg.expm(x, forward_mode=self.forward_mode)

    def _bias(self, x: Float[Array, "n ... d d"]) -> Float[Array, "... d d"]:
        bias = self.param("bias", nn.initializers.zeros, x.shape[1:], x.dtype)
        return linalg.sym(bias.astype(x.dtype))

    def _tracked(
        self,
        name: str,
        start: Float[Array, "..."],
        seen: Float[Array, "domains ..."] | None,
        domains: Domains,
        between: Callable[[Array, Array, float], Array],
    ) -> Float[Array, "domains ..."]:
        """The statistic to use for each domain. The running one moves towards what was `seen`."""
        shape = start.shape if self.domains is None else (self.domains, *start.shape)
        stored = self.variable("batch_stats", name, jnp.broadcast_to, start, shape)
        if stored.value.shape != shape:
            raise ValueError(f"the running {name} has shape {stored.value.shape}, not {shape}")
        running = jnp.asarray(stored.value, start.dtype).reshape(-1, *start.shape)
        if seen is None:
            return running
        enough = domains.sizes(running) > 1
        moved = between(running, lax.stop_gradient(seen), 1 - self.momentum)
        stored.value = jnp.where(enough, moved, running).reshape(shape).astype(stored.value.dtype)
        return jnp.where(enough, seen, running)
