"""What the default recipe makes of `PatchSets`: linear maps of their `Views`."""

from typing import Any

import numpy as np
from jaxtyping import Float

from spdjax import data
from spdjax.kernel_machine.kernel import Affine
from spdjax.kernel_machine.views import Views
from spdjax.storage import Record
from spdjax.threads import slices

_PART = 512  # sets whose views are held at a time


class PatchNetwork(Record, tag="spdjax/PatchNetwork"):
    """Each head gives the logits, followed by the values of the content bits."""

    views: Views
    head: Affine
    still_head: Affine  # for single pictures and still clips, which have no change
    centres: Float[Any, "classes class_bits"]

    keep_mean = reads_pictures = True

    @property
    def width(self) -> int:
        return self.views.width

    @property
    def bits(self) -> int:
        classes, class_bits = self.centres.shape
        return class_bits + len(self.head.bias) - classes

    def __call__(
        self, sets: data.PatchSets
    ) -> tuple[Float[np.ndarray, "n bits"], Float[np.ndarray, "n classes"]]:
        """The values whose signs are the code, and the logits."""
        parts = [self._heads(sets.take(some)) for some in slices(len(sets), _PART) or [slice(0)]]
        logits, content = np.hsplit(np.concatenate(parts), [len(self.centres)])
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        votes = odds / odds.sum(-1, keepdims=True) @ self.centres
        return np.hstack([votes, np.tanh(content)]), logits

    def _heads(self, sets: data.PatchSets) -> Float[np.ndarray, "n outputs"]:
        z = self.views(sets)
        usual, still = (z @ head.weights + head.bias for head in (self.head, self.still_head))
        return np.where(sets.moving[:, None], usual, still)
