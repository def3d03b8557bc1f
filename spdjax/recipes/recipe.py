"""The base class of recipes, and the plan that a recipe gives the training loop."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import optax
from jaxtyping import Array, Float, Int

from spdjax import nn
from spdjax.arguments import require_positive
from spdjax.recipes.familiarity import Familiarity
from spdjax.recipes.inputs import Inputs
from spdjax.recipes.network import Network
from spdjax.recipes.training_data import TrainingData

_LIMITS = {"bits": 4096, "epochs": 1_000_000}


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


@dataclasses.dataclass(frozen=True)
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
    chosen: dict[str, Any] = dataclasses.field(default_factory=dict)
    familiarity: Familiarity | None = None
    steps_on_host: Callable[..., Any] | None = None

    def network(self, model: Any) -> Network:
        """The network that has the weights of `model`."""
        return model if self.finish is None else self.finish(model)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """A way to train, which `spdjax.fit` takes as its `recipe`.

    A subclass is a frozen dataclass that defines `plan`. Its fields are saved with the model, so
    they must be numbers, strings, None, or tuples of those. None means that the data decides.
    """

    bits: int = 64
    dims: Sequence[int] | None = None
    epochs: int | None = None
    batch_size: int = 32
    learning_rate: float = 0.01

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if isinstance(value := getattr(self, field.name), np.generic):
                object.__setattr__(self, field.name, value.item())
        self._require_counts("bits", "epochs", "batch_size")
        for name, limit in _LIMITS.items():
            if (getattr(self, name) or 0) > limit:
                raise ValueError(f"{name} must be at most {limit:,}, not {getattr(self, name):,}")
        if not (isinstance(self.learning_rate, int | float) and 0 < self.learning_rate < math.inf):
            raise ValueError(f"learning_rate must be above 0, not {self.learning_rate!r}")
        if self.dims is not None:
            dims = tuple(np.ravel(self.dims).astype(int).tolist())
            if not dims or dims[-1] < 1 or any(a < b for a, b in pairwise(dims)):
                raise ValueError(f"dims must be positive widths that do not grow, not {dims}")
            object.__setattr__(self, "dims", dims)

    @property
    def name(self) -> str:
        """What the model's settings call this recipe."""
        return type(self).__name__

    def start(self, training: TrainingData, seed: int) -> Any:
        """Optional work before the epochs. A checkpoint keeps the result, and `plan` gets it."""

    def plan(self, training: TrainingData, seed: int, start: Any) -> Plan:
        """What to train, on which inputs, and for how long."""
        raise NotImplementedError(f"{type(self).__name__} must define plan(training, seed, start)")

    def _require_counts(self, *names: str) -> None:
        counts = {name: getattr(self, name) for name in names}
        require_positive(**{name: count for name, count in counts.items() if count is not None})
