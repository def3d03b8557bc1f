"""The kernel machine for `PatchSets`, whose kernel is linear in a mix of their `Views`.

There are fewer sets than features, so the regression works on the products between sets. It is
then made a map of the views themselves.
"""

from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from spdjax import data
from spdjax.kernel_machine.bits import Code
from spdjax.kernel_machine.kernel import Affine
from spdjax.kernel_machine.regression import Ridge, best
from spdjax.kernel_machine.start import Start
from spdjax.kernel_machine.views import CHANGE, VIEWS, Views
from spdjax.recipes.familiarity import Familiarity
from spdjax.recipes.network import Network, Outputs, softmax
from spdjax.recipes.sample import Sample
from spdjax.threads import slices

_MIXES = [(1, 0, 0), (1, 0, 1), (1, 0.3, 0), (1, 1, 0), (0.3, 1, 0), (0, 1, 0)]  # of the `VIEWS`
_BALANCE = 0.5  # a `Ridge.balance` that is tried if one class is twice the size of another
_STIFFNESS = 10  # holds the trained layer near its start, which predicts new sources better
_PART = 512  # the number of sets whose views are held at a time


class PatchNetwork(Network, tag="spdjax/PatchNetwork"):
    """Each head gives the logits, followed by the values of the content bits."""

    views: Views
    head: Affine
    still_head: Affine  # for single pictures and still clips, which have no change
    centres: Float[Any, "classes class_bits"]

    reads_pictures = True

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

    def projected(self, sets: data.PatchSets, projection: Affine) -> Float[np.ndarray, "n outputs"]:
        """A map of each set's views."""
        return self.views(sets) @ projection.weights + projection.bias

    def with_classifier(self, classifier: Affine) -> Self:
        """Put the logits before the content bits, which are all that `head` gives at the start."""
        return self.replace(head=jax.tree.map(lambda *both: np.hstack(both), classifier, self.head))


def start(tried: Sample, others: Sample, code: Code, widths: tuple[int, int]) -> Start:
    """Mixes are compared on the `tried` sets, and the `others` then join them as anchors."""
    views, z = Views.fit(tried, widths)
    if not z.any():
        raise ValueError("all the sets are alike, so there is nothing to learn from")
    grams = np.stack([z[:, span] @ z[:, span].T for span in views.spans])
    sizes = np.bincount(tried.training.labels, tried.training.weights)
    balances = (0.0, _BALANCE) if sizes.max() >= 2 * sizes.min() else (0.0,)
    trials = [
        (Ridge.fit(np.tensordot(np.array(mix, "f"), grams, 1), tried, balances), mix)
        for mix in _MIXES
    ]
    ridge, mix = best(trials)
    still, still_mix = best((ridge, mix) for ridge, mix in trials if not mix[CHANGE])

    def of_views(of_products: Affine, mix: tuple[float, ...]) -> Affine:
        """Turn a map of a set's products with the anchors so far into a map of its own views."""
        weights = views.by_column(mix)[:, None] * (z.T @ np.float32(of_products.weights))
        return Affine(weights, np.float32(of_products.bias))

    content = of_views(code.content(ridge), mix)
    familiarity = Familiarity.fit(tried, "tokens", ridge.left_out_logits(tried))
    if len(others):
        z = np.concatenate([z, others.collect(views)])
        ridge = ridge.extended((z * views.by_column(mix)) @ z.T, others)
        still = still.extended((z * views.by_column(still_mix)) @ z.T, others)

    # The still head learns the other head's content bits, so that all codes can be compared.
    targets = np.hstack([still.targets, z @ content.weights + content.bias])
    still_head = of_views(still.predictor(targets), still_mix)
    network = PatchNetwork(views, content, still_head, code.centres.astype("f"))
    found = Start.of(network, of_views(ridge.projection, mix), ridge, tried, others)
    named = dict(zip(VIEWS, mix, strict=True))
    chosen = {"dims": views.bimaps[0].shape, "mix": named, "balance": ridge.balance} | found.chosen
    stiffness = _STIFFNESS * found.stiffness
    return found.replace(stiffness=stiffness, chosen=chosen, familiarity=familiarity)
