import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import spdjax
from spdjax.data.pooling import pooled_batches
from spdjax.recipes.training_data import TrainingData
from spdjax.train import RECIPES, feed, loop


def first_steps(sets, recipe):
    training = TrainingData.of(sets, None, None)
    plan = RECIPES[recipe].plan(training, 0, RECIPES[recipe].start(training, 0))
    inputs, batches = next(feed.Feed(plan.inputs, training, 10, 0).epoch(0))
    state = loop.initial_state(plan)
    return plan, jax.device_put((plan.objective, state.model, state.optimiser, inputs, batches))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_training_and_encoding_lower_for_accelerators(problem, settings, platform):
    plan, arguments = first_steps(problem[0], settings["recipe"])
    network = jax.device_put(plan.network(plan.model))
    _, x = next(pooled_batches(problem[0], keep_mean=network.keep_mean))
    for fn, tree in [(loop.steps, arguments), (type(network).__call__, (network, x))]:
        leaves, structure = jax.tree.flatten(tree)

        def flat(*leaves, fn=fn, structure=structure):
            return jax.tree.leaves(fn(*structure.unflatten(leaves)))

        text = jax.export.export(jax.jit(flat), platforms=[platform])(*leaves).mlir_module()
        assert "callback" not in text
        products = re.findall(r"stablehlo\.dot_general.*", text)
        assert products
        assert all("HIGHEST" in product for product in products)


def test_numpys_steps_are_the_compiled_ones(problem, rng):
    plan, (objective, *weights, inputs, batches) = first_steps(problem[0], "default")
    batches = batches._replace(mask=batches.mask * np.float32(rng.uniform(0.5, 2, (4, 10))))
    ours = theirs = weights
    for _ in range(3):
        ours = plan.steps_on_host(plan.objective, *ours[:2], inputs, jax.device_get(batches))
        theirs = jax.jit(loop.steps)(objective, *theirs[:2], inputs, batches)
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(a, b, atol=1e-3 * np.abs(b).max())


def test_a_step_transfers_nothing(problem, settings):
    _, arguments = first_steps(problem[0], settings["recipe"])
    with jax.transfer_guard("disallow_explicit"):
        sums = jax.jit(loop.steps)(*arguments)[2]
    assert np.isfinite(sums).all()


@pytest.mark.parametrize("budget", [2**30, 0], ids=["resident", "streamed"])
def test_a_mesh_gives_one_devices_result(problem, settings, budget, monkeypatch):
    train, test = problem
    alone = spdjax.fit(train, **settings)
    monkeypatch.setattr(feed, "_budget", lambda: budget)
    mesh = jax.make_mesh((2, 2), ("a", "b"), devices=jax.devices("cpu"))
    shared = spdjax.fit(train, mesh=mesh, **settings)
    assert_allclose(shared.history["loss"], alone.history["loss"], rtol=2e-3)
    assert_allclose(shared.features(test, mesh), alone.features(test), atol=5e-3)
