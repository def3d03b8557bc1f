import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from spdjax import linalg, nn, optim

EPS = 0.1


def literal(x, weights):
    x = linalg.dense(x)
    for i, w in enumerate(weights):
        x = w.T @ (linalg.rectify(x, EPS) if i else x) @ w
    return x


@jax.jit
def both_paths(x, weights):
    def results(stack):
        y, pull = jax.vjp(stack, x, weights)
        return jax.tree.leaves((y, pull(jnp.cos(y))))

    return results(lambda x, w: linalg.rectified_stack(x, w, EPS)), results(literal)


@pytest.mark.parametrize("shrunk", [None, 0, 1, 2])
def test_any_weights_give_the_literal_outputs_and_gradients(shrunk, rng):
    """A weight that shrinks its input wakes the ReEig after it, whatever the bound on X.

    The first matrix lies below the bound, so the first ReEig acts on it with any weights.
    """
    weights = [np.linalg.qr(rng.normal(size=shape))[0] for shape in [(6, 5), (5, 3), (3, 2)]]
    if shrunk is not None:
        weights[shrunk] *= np.linspace(0.1, 1.3, weights[shrunk].shape[1])
    x = linalg.Factored(rng.normal(size=(3, 4, 6)), np.array([0.01, 0.5, 1]))
    for found, expected in zip(*both_paths(x, weights), strict=True):
        assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_a_training_step_on_bfloat16_parameters(rng):
    model, tx = nn.SPDNet((6, 5, 4), 2), optim.stiefel_sgd(0.1)
    x = linalg.Factored(np.float32(rng.normal(size=(3, 2, 6))), 0.2)

    @jax.jit
    def step(params):
        loss, gradient = jax.value_and_grad(lambda p: model.apply(p, x).logits.sum())(params)
        return loss, tx.update(gradient, tx.init(params), params)[0]

    half = jax.tree.map(jnp.bfloat16, jax.jit(model.init)(jax.random.key(0), x))
    loss, updates = step(half)
    expected_loss, expected = step(jax.tree.map(jnp.float32, half))
    assert_allclose(loss, expected_loss, rtol=1e-4)
    for found, update in zip(*map(jax.tree.leaves, (updates, expected)), strict=True):
        assert found.dtype == jnp.bfloat16
        assert_allclose(np.float32(found), update, atol=0.02)
