"""What a model is given of each set while it is trained."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from spdjax import data, linalg
from spdjax.data.factoring import factored
from spdjax.data.pooling import Pooled, pool_frames, round_up
from spdjax.recipes.training_data import TrainingData

CPU_BUDGET = 2**29  # the most bytes of inputs that are copied for XLA at once


class Inputs(NamedTuple):
    """The inputs for this process's sets: `take(rows)` gives some, and `whole()` gives them all.

    The loop keeps them all on the device if their `nbytes` fit there, and streams them otherwise.
    """

    take: Callable[[Int[np.ndarray, " b"]], Any]
    whole: Callable[[], Any]
    nbytes: int


def array_inputs(x: Any) -> Inputs:
    """Inputs that are computed already: a pytree of NumPy arrays, with a row for each set."""
    nbytes = sum(leaf.nbytes for leaf in jax.tree.leaves(x))
    return Inputs(lambda rows: jax.tree.map(lambda leaf: leaf[rows], x), lambda: x, nbytes)


def pooled_inputs(training: TrainingData, eps: float = 0.0) -> Inputs:
    """Each set's SPD matrix, in a form that the layers and `linalg` take.

    `eps` is the threshold of the network's ReEig, which is skipped where it would change nothing.
    """
    sets = data.as_sets(training.sets)
    n, d = len(sets), sets.features
    # Several processes must agree on every shape, so only a lone one fits its shapes to its data.
    if isinstance(sets, data.Matrices) and training.alone:
        most_rows = min(d // 4, CPU_BUDGET // (4 * n * d))
        if (factors := factored(sets.matrices, most_rows)) is not None:
            return array_inputs(factors)
    floors = data.map_pooled(lambda x: x[1], sets, eps)
    if isinstance(sets, data.Matrices):
        return array_inputs(linalg.Bounded(sets.matrices, floors))
    lengths = sets.lengths
    longest = int(np.max(training.gather(lengths.max(keepdims=True))))

    def take(rows: np.ndarray) -> Pooled:
        length = min(round_up(lengths[rows].max()), longest) if training.alone else longest
        if length <= d:
            return pool_frames(sets, rows, length)
        return linalg.Bounded(data.covariances(sets.take(rows)), floors[rows])

    copies = 3  # the padded frames on the host, the same on the device, and their factors
    nbytes = copies * n * min(longest, d) * d * floors.itemsize
    return Inputs(take, lambda: take(np.arange(n)), nbytes)
