"""The sums behind a set's two matrices. Those of several runs of frames add up, so they stream."""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float


class Moments(NamedTuple):
    """Weighted sums over patch tokens, and over their steps from one frame to the next."""

    frames: int
    weight: float
    total: Float[np.ndarray, " d"]
    products: Float[np.ndarray, "d d"]
    step_weight: float
    step_products: Float[np.ndarray, "d d"]

    @classmethod
    def of(
        cls,
        tokens: Float[np.ndarray, "frames patches d"],
        weights: Float[np.ndarray, " patches"],
        before: Float[np.ndarray, "patches d"] | None = None,
    ) -> Self:
        """The sums over consecutive frames. `before` is the frame that precedes them, if any."""
        run = (tokens if before is None else np.concatenate([before[None], tokens])).astype("f")
        own, steps = run[len(run) - len(tokens) :], np.diff(run, axis=0)
        by_length = weights * np.sqrt(np.einsum("fpd,fpd->fp", steps, steps))
        return cls(
            len(own),
            len(own) * float(weights.sum()),
            weights @ own.sum(0),
            _products(own, weights),
            float(by_length.sum()),
            _products(steps, by_length),
        )

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls.of(np.zeros((0, 1, width)), np.ones(1, np.float32))

    @classmethod
    def sum(cls, parts: Iterable[Self]) -> Self:
        """The sums over all of one or more parts."""
        return functools.reduce(lambda a, b: cls(*map(operator.add, a, b)), parts)

    @property
    def mean(self) -> Float[np.ndarray, " d"]:
        return self.total / np.float32(self.weight or 1)

    @property
    def appearance(self) -> Float[np.ndarray, "d d"]:
        """`features.appearance` with no ridge, and with no correction for the sample's size."""
        return self.products / np.float32(self.weight or 1) - np.outer(self.mean, self.mean)

    @property
    def change(self) -> Float[np.ndarray, "d d"]:
        """`features.change` with no ridge, and `by_length`."""
        return self.step_products / np.float32(self.step_weight or 1)


def _products(tokens: np.ndarray, weights: np.ndarray) -> Float[np.ndarray, "d d"]:
    rows = (tokens * np.sqrt(weights)[..., None]).reshape(-1, tokens.shape[-1])
    return rows.T @ rows
