"""What a recipe gives the training loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import optax
from jaxtyping import Array, Float, Int

from spdjax import nn
from spdjax.recipes.familiarity import Familiarity
from spdjax.recipes.inputs import Inputs
from spdjax.recipes.network import Network


class Batch(NamedTuple):
    """The sets of a training step. A loss needs their `labels`, and their weights in `mask`."""

    rows: Int[Any, "*steps slots"] | None  # None if the inputs hold this batch alone
    labels: Int[Any, "*steps slots"]
    mask: Float[Any, "*steps slots"]  # each set's weight, and 0 for padding


class Objective(Protocol):
    """What to minimise, and how. It is a pytree, so that new values need no new compilation."""

    def optimiser(self) -> optax.GradientTransformation:
        """The optimiser of all the model's weights."""

    def loss(self, model: Any, out: nn.Output, batch: Batch) -> Float[Array, ""]:
        """The loss of a batch, for which `model` gave `out`."""


@dataclass(frozen=True)
class Plan:
    """All that the training loop needs.

    Attributes:
        model: A pytree of the weights to train. Called on a batch of inputs, it gives `nn.Output`.
        objective: The loss and the optimiser.
        inputs: What the model is given of each set.
        epochs: The number of passes over the sets.
        finish: Turns the trained model into a `Network`. None means that it is one already.
        chosen: Settings that the recipe chose from the data, for the trained model to record.
        familiarity: Tells which sets are unlike the training sets. By default `fit` learns it.
        steps_on_host: A NumPy function that takes the steps, where compiling them would not pay.
    """

    model: Callable[[Any], nn.Output]
    objective: Objective
    inputs: Inputs
    epochs: int
    finish: Callable[[Any], Network] | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    familiarity: Familiarity | None = None
    steps_on_host: Callable[..., Any] | None = None

    def network(self, model: Any) -> Network:
        """The network that has the weights of `model`."""
        return model if self.finish is None else self.finish(model)
