"""What the kernel machine trains: one linear layer, by Adam on the cross-entropy."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float

from spdjax import losses, nn
from spdjax.kernel_machine.kernel import Affine
from spdjax.recipes import Batch

_B1, _B2, _EPS = 0.9, 0.999, 1e-8  # Adam's usual constants


class Classifier(struct.PyTreeNode):
    layer: Affine

    def __call__(self, x: Float[Array, "n inputs"]) -> nn.Output:
        return nn.Output(x, self.layer(x))


class Objective(struct.PyTreeNode):
    learning_rate: float
    steps: int
    start: Float[Any, "inputs classes"]
    decay: Float[Any, " inputs"]  # how strongly each input's weights are pulled to the start

    def optimiser(self) -> optax.GradientTransformation:
        fading = optax.cosine_decay_schedule(1.0, 1)
        return optax.adam(lambda t: self.learning_rate * fading(t / self.steps), _B1, _B2, _EPS)

    def loss(self, model: Classifier, out: nn.Output, batch: Batch) -> Float[Array, ""]:
        penalty = jnp.sum(self.decay[:, None] * (model.layer.weights - self.start) ** 2) / 2
        return losses.classification(out.logits, batch.labels, batch.mask) + penalty


@np.errstate(all="ignore")  # the loop reports a result that is not finite
def steps_on_host(
    objective: Objective, model: Classifier, optimiser: Any, inputs: Any, batches: Batch
) -> tuple[Classifier, optax.OptState, Float[np.ndarray, " 2"]]:
    """`loop.steps` in NumPy. Compiling it would add a quarter to a small job in a new process."""
    adam, schedule = optimiser
    values, means, squares = (_stacked(tree.layer) for tree in (model, adam.mu, adam.nu))
    inputs, count, sums = np.asarray(inputs), int(adam.count), np.zeros(2)
    for step, (labels, mask) in enumerate(zip(batches.labels, batches.mask, strict=True)):
        x = inputs if batches.rows is None else inputs[batches.rows[step]]
        gradient, scores = _gradient(objective, values, x, labels, mask)
        rate = objective.learning_rate * math.cos(math.pi / 2 * count / objective.steps) ** 2
        count, sums = count + 1, sums + scores
        means += (1 - _B1) * (gradient - means)
        squares += (1 - _B2) * (gradient**2 - squares)
        spread = np.sqrt(squares / (1 - _B2**count)) + _EPS
        values -= float(rate) / (1 - _B1**count) * means / spread
    model, mu, nu = (Classifier(Affine(a[:-1], a[-1])) for a in (values, means, squares))
    taken = np.array(count, np.int32)
    optimiser = adam._replace(count=taken, mu=mu, nu=nu), schedule._replace(count=taken)
    return model, optimiser, np.where(np.isfinite(values).all(), sums, np.nan)


def _stacked(layer: Affine) -> Float[np.ndarray, "inputs+1 classes"]:
    return np.vstack([layer.weights, layer.bias])


def _gradient(
    objective: Objective,
    values: Float[np.ndarray, "inputs+1 classes"],
    x: Float[np.ndarray, "n inputs"],
    labels: np.ndarray,
    mask: Float[np.ndarray, " n"],
) -> tuple[Float[np.ndarray, "inputs+1 classes"], tuple[float, float]]:
    """The gradient of `Objective.loss`, with the summed loss and the weight of right answers."""
    logits, own = x @ values[:-1] + values[-1], (np.arange(len(x)), labels)
    logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    errors, used, moved = np.exp(logs), np.count_nonzero(mask), values[:-1] - objective.start
    errors[own] -= 1
    errors *= mask[:, None] / used
    pull = objective.decay[:, None].astype(values.dtype) * moved
    loss = used * np.vdot(pull, moved) / 2 - mask @ logs[own]
    gradient = np.vstack([x.T @ errors + pull, errors.sum(0)])
    return gradient, (loss, mask @ (logits.argmax(1) == labels))
