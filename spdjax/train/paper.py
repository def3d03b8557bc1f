"""The published recipes: SPDHNet's, and SPDNet's."""

from dataclasses import dataclass, replace
from typing import Any

import flax.linen
import jax
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float

from spdjax import data, linalg, losses, nn, optim
from spdjax.recipes import Batch, Network, Plan, Recipe, TrainingData, pooled_inputs, units

_PROBES = 9  # the number of sets whose eigenvalues are compared with eps


class PaperNetwork(Network, tag="spdjax/PaperNetwork"):
    """`nn.SPDHNet` with its weights, or `nn.SPDNet` if it has no bits."""

    params: Any
    dims: tuple[int, ...] = struct.field(pytree_node=False)
    bits: int = struct.field(pytree_node=False)
    classes: int = struct.field(pytree_node=False)
    eps: float = struct.field(pytree_node=False)

    @property
    def width(self) -> int:
        return self.dims[0]

    @property
    def module(self) -> flax.linen.Module:
        if self.bits:
            return nn.SPDHNet(self.dims, self.bits, self.classes, self.eps)
        return nn.SPDNet(self.dims, self.classes, self.eps)

    def __call__(self, x: linalg.Symmetric) -> nn.Output:
        return self.module.apply({"params": self.params}, x)  # type: ignore[return-value]


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(Recipe):
    """Stiefel SGD on Ls + α·Lp + β·Lq, with the settings of Wang, Zong and Shen."""

    epochs: int = 500
    batch_size: int = 30
    learning_rate: float = 0.01
    eps: float = 1e-4
    alpha: float = 1e-2
    beta: float = 1e-4
    pair_reduction: losses.Reduction = "mean"  # the paper prints "sum", which does not learn
    hashing: bool = True  # False for SPDNet, which has Ls alone

    @property
    def name(self) -> str:
        return "paper" if self.hashing else "spdnet"

    def plan(self, training: TrainingData, seed: int, start: None) -> Plan:
        if not self.eps > 0:
            raise ValueError(f"eps must be above 0, not {self.eps}")
        training = replace(training, sets=data.as_sets(training.sets))  # one matrix a set
        inputs = pooled_inputs(training, self.eps)
        self._require_eigenvalues_above_eps(training, seed)
        if training.alone and all(
            np.array_equal(training.sets[0], other) for other in training.sets
        ):
            raise ValueError("all the sets are alike, so there is nothing to learn from")
        dims = tuple(self.dims or default_dims(training.sets.features))
        bits = int(self.bits) if self.hashing else 0
        shapes = PaperNetwork(None, dims, bits, len(training.classes), float(self.eps))
        objective = _Objective(self.learning_rate, self.alpha, self.beta, self.pair_reduction)
        network = _initialised(shapes, jax.random.key(seed), inputs.take(np.arange(1)))
        return Plan(network, objective, inputs, self.epochs, chosen={"dims": dims})

    def _require_eigenvalues_above_eps(self, training: TrainingData, seed: int) -> None:
        """ReEig raises smaller eigenvalues to eps, so sets with no larger one all look the same."""
        largest = np.median(training.collect(_largest_eigenvalues, training.sample(_PROBES, seed)))
        if largest <= self.eps:
            raise ValueError(
                f"in most sets every eigenvalue is at most {largest:.3g}, and this recipe ignores "
                f"those below eps={self.eps:g}: rescale the sets, lower eps, or use the kernel "
                "machine"
            )


def _largest_eigenvalues(sets: data.Sets) -> Float[np.ndarray, " n"]:
    if isinstance(sets, data.Matrices):
        return np.linalg.eigvalsh(sets.matrices.astype(float))[:, -1]
    centred = (frames - frames.mean(0, float) for frames in map(units.values, sets))
    return np.array([np.linalg.norm(x, 2) ** 2 / max(len(x) - 1, 1) for x in centred])


def default_dims(width: int) -> tuple[int, ...]:
    """The widths of three BiMaps that each shrink by the same ratio, down to at most 50.

    A width of 400 gives the paper's 400, 200, 100 and 50.
    """
    last = min(50, round(0.56 * width))
    return tuple(np.geomspace(width, last, 4).round().astype(int).tolist())


class _Objective(struct.PyTreeNode):
    learning_rate: float
    alpha: float
    beta: float
    pair_reduction: losses.Reduction = struct.field(pytree_node=False)

    def optimiser(self) -> optax.GradientTransformation:
        return optim.stiefel_sgd(self.learning_rate)

    def loss(self, model: PaperNetwork, out: nn.Output, batch: Batch) -> Float[Array, ""]:
        loss = losses.classification(out.logits, batch.labels, batch.mask)
        if not model.bits:
            return loss
        pairs = losses.pairwise(out.features, batch.labels, batch.mask, self.pair_reduction)
        return loss + self.alpha * pairs + self.beta * losses.quantisation(out.features, batch.mask)


@jax.jit
def _initialised(network: PaperNetwork, key: Array, x: linalg.Symmetric) -> PaperNetwork:
    params = network.module.init(key, x)["params"]
    return network.replace(params=params)
