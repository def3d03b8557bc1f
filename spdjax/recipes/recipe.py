"""The base class of recipes."""

import dataclasses
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from spdjax.arguments import require_positive
from spdjax.recipes.plan import Plan
from spdjax.recipes.training_data import TrainingData

_LIMITS = {"bits": 4096, "epochs": 1_000_000}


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
