"""SPDNet and SPDHNet, on the merged path of `linalg.rectified_stack`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax import linalg
from spdjax.linalg import Symmetric
from spdjax.nn.layers import BiMap


class Output(NamedTuple):
    features: Float[Array, "... features"]
    logits: Float[Any, "... classes"]  # None for a network without `classes`


class Backbone(nn.Module):
    """BiMap, ReEig, ..., BiMap, LogEig through the widths `dims`, starting with the input's.

    It equals those layers as long as its weights are orthonormal.
    """

    dims: Sequence[int]
    eps: float = 1e-4

    @nn.compact
    def __call__(self, x: Symmetric) -> Float[Array, "... k k"]:
        if linalg.width(x) != self.dims[0]:
            raise ValueError(
                f"dims starts at {self.dims[0]}, but the input's width is {linalg.width(x)}"
            )
        weights = [BiMap(k).weight(d, linalg.dtype(x)) for d, k in pairwise(self.dims)]
        # The floor only undoes rounding, except where there is no ReEig before it.
        return linalg.logm(linalg.rectified_stack(x, weights, self.eps), self.eps)


class HashingBlock(nn.Module):
    """Matrices to `bits` features tanh(FC(vec X)), whose signs are the code, and to logits."""

    bits: int = 64
    classes: int | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "... d d"]) -> Output:
        features = jnp.tanh(_linear(_flatten(x), self.bits, "hash"))
        return _classified(features, self.classes)


class SPDNet(nn.Module):
    """Huang and Van Gool's network. Its features are the entries of the final logarithm."""

    dims: Sequence[int] = (400, 200, 100, 50)
    classes: int | None = None
    eps: float = 1e-4

    @nn.compact
    def __call__(self, x: Symmetric) -> Output:
        return _classified(
            _flatten(Backbone(self.dims, self.eps, name="backbone")(x)), self.classes
        )


class SPDHNet(nn.Module):
    """Wang, Zong and Shen's network: SPDNet's backbone, then the hashing block."""

    dims: Sequence[int] = (400, 200, 100, 50)
    bits: int = 64
    classes: int | None = None
    eps: float = 1e-4

    @nn.compact
    def __call__(self, x: Symmetric) -> Output:
        logs = Backbone(self.dims, self.eps, name="backbone")(x)
        return HashingBlock(self.bits, self.classes, name="head")(logs)


def _flatten(x: Float[Array, "... d d"]) -> Float[Array, "... d*d"]:
    return linalg.dense(x).reshape(*x.shape[:-2], x.shape[-1] ** 2)


def _classified(features: Float[Array, "... features"], classes: int | None) -> Output:
    return Output(features, None if classes is None else _linear(features, classes, "classifier"))


def _linear(x: Float[Array, "... inputs"], outputs: int, name: str) -> Float[Array, "... outputs"]:
    """A dense layer precise enough to decide signs on any device."""
    return nn.Dense(outputs, param_dtype=x.dtype, precision=lax.Precision.HIGHEST, name=name)(x)
