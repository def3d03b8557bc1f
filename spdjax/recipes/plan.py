"""What a recipe gives the training loop."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from spdjax import nn


class Source(NamedTuple):
    """A model's inputs for this process's sets."""

    take: Callable[[Int[np.ndarray, " b"]], Any]
    whole: Callable[[], Any]
    nbytes: int  # that `whole` needs


class Batch(NamedTuple):
    rows: Int[Any, "*steps slots"] | None  # of the inputs; None if they are this batch alone
    labels: Int[Any, "*steps slots"]
    mask: Float[Any, "*steps slots"]  # each set's weight, and 0 for padding


def array_source(x: Any) -> Source:
    """Inputs that are ready, as a pytree of NumPy arrays."""
    nbytes = sum(leaf.nbytes for leaf in jax.tree.leaves(x))
    return Source(lambda rows: jax.tree.map(lambda leaf: leaf[rows], x), lambda: x, nbytes)


class Objective(Protocol):
    """What to minimise, and how. It is a pytree, so that new values need no new compilation."""

    def optimiser(self) -> optax.GradientTransformation: ...

    def loss(self, model: Any, out: nn.Output, batch: Batch) -> Float[Array, ""]: ...


class Plan(NamedTuple):
    """What a recipe makes of the data."""

    model: Callable[[Any], nn.Output]  # a pytree of the weights to train
    objective: Objective
    source: Source
    epochs: int
    finish: Callable[[Any], Any]  # from the trained model to the hasher's network
    chosen: dict[str, Any]  # the settings that followed the data
    start: Any = None  # a record of what was computed, for a resumed run to use as it is
    steps_on_host: Callable[..., Any] | None = None  # replaces `steps`, and needs no compiling
