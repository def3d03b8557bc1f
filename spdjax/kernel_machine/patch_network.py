"""The trained kernel machine for `PatchSets`. Its kernel is linear, so it maps their `Views`."""

from typing import Any

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from spdjax import data
from spdjax.kernel_machine.kernel import Affine
from spdjax.kernel_machine.views import Views
from spdjax.recipes.network import Network, Outputs, softmax
from spdjax.threads import slices

_PART = 512  # the number of sets whose views are held at a time


class PatchNetwork(Network, tag="spdjax/PatchNetwork"):
    """Each head gives the logits, followed by the values of the content bits."""

    views: Views
    head: Affine
    still_head: Affine  # for single pictures and still clips, which have no change
    centres: Float[Any, "classes class_bits"]

    @property
    def width(self) -> int:
        return self.views.width

    @property
    def bits(self) -> int:
        classes, class_bits = self.centres.shape
        return class_bits + len(self.head.bias) - classes

    def check(self, sets: data.Sets) -> None:
        raise ValueError(
            "the model reads files through a pretrained network: pass their paths, or the sets "
            "from the model's `read`"
        )

    def outputs(self, sets: data.PatchSets, mesh: Mesh | None = None) -> Outputs:
        """This runs on the host, so it has no use for a mesh."""
        parts = [self._heads(sets.take(some)) for some in slices(len(sets), _PART) or [slice(0)]]
        logits, content = np.hsplit(np.concatenate(parts), [len(self.centres)])
        return np.hstack([softmax(logits) @ self.centres, np.tanh(content)]), logits

    def _heads(self, sets: data.PatchSets) -> Float[np.ndarray, "n outputs"]:
        z = self.views(sets)
        usual, still = (z @ head.weights + head.bias for head in (self.head, self.still_head))
        return np.where(sets.moving[:, None], usual, still)
