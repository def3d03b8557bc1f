"""Statistics of a batch within each of its domains, even if it is spread over devices."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from spdjax import geometry, linalg


@dataclass(frozen=True)
class Domains:
    """The domain of each of n rows. A domain with no rows gets finite stand-ins for statistics."""

    members: Bool[Array, "n domains"]
    axis_name: str | None  # The batch continues along this axis of `shard_map` or `vmap`.
    forward_mode: bool

    @classmethod
    def of(
        cls,
        ids: Int[ArrayLike, "..."],
        count: int,
        shape: tuple[int, ...],
        axis_name: str | None,
        forward_mode: bool,
    ) -> Self:
        """From `ids` below `count`, which broadcast to the batch's `shape`."""
        known = np.arange(count)
        if not isinstance(ids, jax.core.Tracer) and len(stray := np.setdiff1d(ids, known)):
            raise ValueError(f"a domain must be a number from 0 to {count - 1}, not {stray[0]}")
        ids = jnp.asarray(ids)
        ids = ids if ids.shape == shape else jnp.broadcast_to(ids, shape)
        return cls(ids.reshape(-1, 1) == known, axis_name, forward_mode)

    def sizes(self, like: Array) -> Int[Array, "domains ..."]:
        """The rows in each domain, with as many axes as `like`."""
        return _padded(self._total(self.members.sum(0)), like.ndim)

    def each(self, values: Float[Array, "domains ..."]) -> Float[Array, "#n ..."]:
        """The value of each row's domain, or NaN for a row that has none."""
        if len(values) == 1:
            return values
        members = _padded(self.members, values.ndim + 1)
        return jnp.where(members.any(1), jnp.where(members, values, 0).sum(1), jnp.nan)

    def average(self, values: Float[Array, "n ..."]) -> Float[Array, "domains ..."]:
        sums = jnp.where(_padded(self.members, values.ndim + 1), values[:, None], 0).sum(0)
        return self._total(sums) / jnp.maximum(self.sizes(values), 1)

    def mean(self, x: Float[Array, "n ... d d"]) -> Float[Array, "domains ... d d"]:
        """The affine-invariant mean."""
        members = self.members
        if self.axis_name is not None:
            x, members = (lax.all_gather(a, self.axis_name) for a in (x, members))
            x, members = (a.reshape(-1, *a.shape[2:]) for a in (x, members))
        weights = _padded(members | ~members.any(0), x.ndim - 1)
        mean = geometry.mean(jnp.moveaxis(x, 0, -3), jnp.moveaxis(weights, 0, -1))
        # Every device has the same mean, and `pmean` tells `shard_map` so.
        return mean if self.axis_name is None else lax.pmean(mean, self.axis_name)

    def rough_mean(self, x: Float[Array, "n ... d d"], steps: int) -> Float[Array, "domains ..."]:
        """The affine-invariant mean, estimated by Karcher steps from the arithmetic mean."""
        mean = jnp.where(self.sizes(x) > 0, self.average(x), jnp.eye(x.shape[-1], dtype=x.dtype))
        mode = {"forward_mode": self.forward_mode}
        for _ in range(steps):
            step = self.average(linalg.logm(self.whitened(x, mean), **mode))
            mean = linalg.congruence(linalg.expm(step, **mode), linalg.sqrtm(mean, **mode))
        return mean

    def whitened(self, x: Float[Array, "n ... d d"], means: Float[Array, "domains ..."]) -> Array:
        """M^-½ X M^-½, where M is the mean of the domain of X."""
        return linalg.congruence(
            x, self.each(linalg.powm(means, -0.5, forward_mode=self.forward_mode))
        )

    def _total(self, x: Array) -> Array:
        return x if self.axis_name is None else lax.psum(x, self.axis_name)


def _padded(x: Array, ndim: int) -> Array:
    return jnp.expand_dims(x, range(x.ndim, ndim))
