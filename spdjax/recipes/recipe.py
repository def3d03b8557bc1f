"""The settings that every recipe has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from spdjax.arguments import require_positive
from spdjax.recipes.plan import Plan
from spdjax.recipes.training_data import Share

_LIMITS = {"bits": 4096, "epochs": 1_000_000}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A way to train. A setting of None follows the data."""

    bits: int = 64
    dims: Sequence[int] | None = None
    epochs: int | None = None
    batch_size: int
    learning_rate: float

    def __post_init__(self) -> None:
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

    def _require_counts(self, *names: str) -> None:
        counts = {name: getattr(self, name) for name in names}
        require_positive(**{name: count for name, count in counts.items() if count is not None})

    def plan(self, share: Share, seed: int, start: Any = None) -> Plan:
        raise NotImplementedError
