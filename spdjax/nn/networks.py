"""SPDNet and SPDHNet. Their BiMaps and ReEigs run together, in `linalg.rectified_stack`."""

from collections.abc import Callable, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float, ScalarLike

from spdjax import linalg
from spdjax.linalg import Symmetric, stiefel
from spdjax.linalg.products import floating
from spdjax.nn import start
from spdjax.nn.layers import BiMap

_USUAL = nn.initializers.lecun_normal()
# Training would not undo a large random start in the directions that the training sets leave out.
_SMALL = nn.initializers.variance_scaling(1e-3, "fan_in", "normal")


class Output(NamedTuple):
    features: Float[Array, "... features"]
    logits: Float[Any, "... classes"]  # None for a network without `classes`


class Backbone(nn.Module):
    """BiMap, ReEig, ..., BiMap, LogEig through the widths `dims`, starting with the input's.

    A single BiMap is followed by a ReEig too.

    With `from_data`, the weights start from the batch given to `init`, so give it training data.
    The BiMaps then keep that batch's main directions. In place of log Y, where Y is the last
    BiMap's output, the result is gain·(log(AᵀYA / size) − centre). These four parameters start at
    values that whiten Y and standardise its logarithms.
    """

    dims: Sequence[int]
    eps: float = 1e-4
    from_data: bool = False
    forward_mode: bool = False

    @nn.compact
    def __call__(self, x: Symmetric) -> Float[Array, "... k k"]:
        if linalg.width(x) != self.dims[0]:
            raise ValueError(
                f"dims starts at {self.dims[0]}, but the input's width is {linalg.width(x)}"
            )
        starts = self._starts(x) if self.from_data and self.is_initializing() else repeat(None)
        weights = [
            BiMap(k).weight(d, linalg.dtype(x), w)
            for (d, k), w in zip(pairwise(self.dims), starts, strict=False)
        ]
        y = linalg.rectified_stack(x, weights, self.eps, forward_mode=self.forward_mode)
        if self.from_data:
            return self._centred_logs(linalg.dense(y))
        return linalg.logm(y, self._floor(weights), forward_mode=self.forward_mode)

    def _floor(self, weights: list[Array]) -> ScalarLike:
        """The least eigenvalue for LogEig. It undoes rounding, or is a single BiMap's ReEig."""
        if len(weights) < 2:
            return self.eps
        last = floating(weights[-1])  # If it is not orthonormal, it may shrink an eigenvalue.
        return self.eps * jnp.where(stiefel.contains(last), 1.0, float(jnp.finfo(last.dtype).eps))

    def _starts(self, x: Symmetric) -> list[Array]:
        if linalg.trace(x).size < 2:
            raise ValueError("from_data needs a batch of training data in init, not one matrix")
        if any(not 0 < k <= d for d, k in pairwise(self.dims)):
            raise ValueError(f"dims must be positive widths that do not grow, not {self.dims}")
        return start.principal_weights(x, self.dims)

    def _centred_logs(self, y: Float[Array, "... k k"]) -> Float[Array, "... k k"]:
        def parameter(name: str, value: Callable[[], Array]) -> Array:
            if self.has_variable("params", name):
                return jnp.asarray(nn.unbox(self.get_variable("params", name)), y.dtype)
            return self.param(name, lambda _: value())

        # The size has a parameter of its own, so that a step means the same in any units.
        y = y / jnp.exp(parameter("log_size", lambda: start.log_size(y)))
        whitening = parameter("whitening", lambda: start.whitening(y))
        logs = linalg.logm(
            linalg.congruence(y, whitening), self.eps, forward_mode=self.forward_mode
        )
        batch = logs.reshape(-1, *logs.shape[-2:])
        centre = linalg.sym(parameter("centre", lambda: batch.mean(0)))
        return parameter("gain", lambda: start.gain(batch)) * (logs - centre)


class HashingBlock(nn.Module):
    """Turn matrices into logits, and `bits` features tanh(FC(vec X)) whose signs are the code."""

    bits: int = 64
    classes: int | None = None
    kernel_init: Initializer | None = None  # by default, that of `flax.linen.Dense`

    @nn.compact
    def __call__(self, x: Float[Array, "... d d"]) -> Output:
        features = jnp.tanh(_linear(_flatten(x), self.bits, "hash", self.kernel_init or _USUAL))
        return _classified(features, self.classes)


class SPDNet(nn.Module):
    """Huang and Van Gool's network. Its features are the entries of the final logarithm.

    See `Backbone` for `from_data`.
    """

    dims: Sequence[int] = (400, 200, 100, 50)
    classes: int | None = None
    eps: float = 1e-4
    from_data: bool = False
    forward_mode: bool = False

    @nn.compact
    def __call__(self, x: Symmetric) -> Output:
        logs = Backbone(self.dims, self.eps, self.from_data, self.forward_mode, name="backbone")(x)
        return _classified(_flatten(logs), self.classes, _SMALL if self.from_data else _USUAL)


class SPDHNet(nn.Module):
    """Wang, Zong and Shen's network: SPDNet's backbone, then the hashing block.

    See `Backbone` for `from_data`, with which it learns far better.
    """

    dims: Sequence[int] = (400, 200, 100, 50)
    bits: int = 64
    classes: int | None = None
    eps: float = 1e-4
    from_data: bool = False
    forward_mode: bool = False

    @nn.compact
    def __call__(self, x: Symmetric) -> Output:
        logs = Backbone(self.dims, self.eps, self.from_data, self.forward_mode, name="backbone")(x)
        init = _SMALL if self.from_data else _USUAL
        return HashingBlock(self.bits, self.classes, init, name="head")(logs)


def _flatten(x: Float[Array, "... d d"]) -> Float[Array, "... d*d"]:
    return linalg.dense(x).reshape(*x.shape[:-2], x.shape[-1] ** 2)


def _classified(
    features: Float[Array, "... features"], classes: int | None, init: Initializer = _USUAL
) -> Output:
    logits = None if classes is None else _linear(features, classes, "classifier", init)
    return Output(features, logits)


def _linear(
    x: Float[Array, "... inputs"], outputs: int, name: str, init: Initializer
) -> Float[Array, "... outputs"]:
    """A dense layer precise enough to decide signs on any device."""
    dense = nn.Dense(
        outputs, param_dtype=x.dtype, precision=lax.Precision.HIGHEST, kernel_init=init, name=name
    )
    return dense(x)
