"""The training step, and the epochs around it."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from spdjax import devices, nn
from spdjax.progress import track
from spdjax.recipes import Batch, Objective, Plan
from spdjax.train.feed import Feed, place

_SECONDS_BETWEEN_CHECKPOINTS = 2.0


class State(NamedTuple):
    model: Any
    optimiser: optax.OptState
    history: Float[np.ndarray, "epochs 2"]  # the loss and the accuracy in each epoch


def initial_state(plan: Plan) -> State:
    return State(plan.model, _optimiser_state(plan.objective, plan.model), np.zeros((0, 2)))


def train(
    plan: Plan, state: State, feed: Feed, keep: Callable[[State], None], progress: bool
) -> State:
    """Run the remaining epochs. `keep` gets the last good state now and then, and at the end."""
    mesh = feed.training.mesh
    start = plan.objective, state.model, state.optimiser
    objective, model, optimiser = start if plan.steps_on_host else place(start, mesh)
    run = plan.steps_on_host or (lambda *arguments: _compiled_steps(*arguments, mesh))
    due = 0.0
    try:
        for epoch in track(range(len(state.history), plan.epochs), "Training", progress):
            sums, latest = np.zeros(2), np.zeros(2)
            for inputs, batches in feed.epoch(epoch):
                sums += np.asarray(latest)  # this waits, so that batches do not pile up in memory
                model, optimiser, latest = run(objective, model, optimiser, inputs, batches)
            means = (sums + np.asarray(latest)) / len(feed.training.labels)
            if not np.isfinite(means).all():
                raise FloatingPointError(
                    f"the loss or the weights stopped being finite in epoch {epoch + 1}: the steps "
                    "are too large for this data, so lower the learning rate"
                )
            state = State(model, optimiser, np.vstack([state.history, means]))
            if (began := time.monotonic()) >= due:
                keep(state)
                due = began + max(20 * (time.monotonic() - began), _SECONDS_BETWEEN_CHECKPOINTS)
    finally:
        keep(state)
    return jax.device_get(state)


def steps(
    objective: Objective,
    model: Any,
    optimiser: optax.OptState,
    inputs: Any,
    batches: Batch,
    mesh: Mesh | None = None,
) -> tuple[Any, optax.OptState, Float[Array, " 2"]]:
    """Take a step on each batch. Also returns the summed loss and the weight of right answers."""

    def forward(model: Any, x: Any) -> nn.Output:
        return model(x)

    if mesh is not None:  # each device runs its own rows, and the loss sees them all
        split = PartitionSpec("batch")
        forward = jax.shard_map(
            forward, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split
        )

    def loss(model: Any, batch: Batch) -> tuple[Array, Array]:
        x = inputs if batch.rows is None else jax.tree.map(lambda a: a[batch.rows], inputs)
        out = forward(model, x)
        right = jnp.sum(batch.mask, where=jnp.argmax(out.logits, -1) == batch.labels)
        return objective.loss(model, out, batch), right

    def step(weights: tuple[Any, Any], batch: Batch) -> tuple[tuple[Any, Any], Array]:
        model, optimiser = weights
        (value, right), gradient = jax.value_and_grad(loss, has_aux=True)(model, batch)
        updates, optimiser = objective.optimiser().update(gradient, optimiser, model)
        sums = jnp.stack([value * jnp.sum(batch.mask > 0), right])
        return (optax.apply_updates(model, updates), optimiser), sums

    (model, optimiser), sums = lax.scan(step, (model, optimiser), batches)
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(model)]).all()
    return model, optimiser, jnp.where(finite, sums.sum(0), jnp.nan)


_compiled_steps = devices.program(steps, static_argnames="mesh")


@jax.jit
def _optimiser_state(objective: Objective, model: Any) -> optax.OptState:
    return objective.optimiser().init(model)
