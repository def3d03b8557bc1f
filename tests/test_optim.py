from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from spdjax import linalg, optim

OPTIMISERS = {
    "sgd": optim.stiefel_sgd,
    "momentum": partial(optim.stiefel_sgd, momentum=0.9),
    "adam": optim.stiefel_adam,
}
each_optimiser = pytest.mark.parametrize("make", OPTIMISERS.values(), ids=OPTIMISERS)


def orthonormal(rng, *shape):
    return np.float32(np.linalg.qr(rng.normal(size=shape))[0])


def run(tx, params, gradient, steps):
    def step(carry, i):
        params, state = carry
        updates, state = tx.update(gradient(params, i), state, params)
        return (optax.apply_updates(params, updates), state), None

    return jax.device_get(jax.lax.scan(step, (params, tx.init(params)), jnp.arange(steps))[0][0])


@pytest.mark.parametrize("rate", [0.01, 100.0])
def test_sgd_takes_the_published_step(rate, rng):
    w, g = orthonormal(rng, 6, 3), np.float32(rng.normal(size=(6, 3)))
    q, r = np.linalg.qr(w - rate * (g - w @ (w.T @ g + g.T @ w) / 2))
    params = {"stiefel": w, "other": w}
    moved = run(optim.stiefel_sgd(rate), params, lambda *_: {"stiefel": g, "other": g}, 1)
    assert_allclose(moved["stiefel"], q * np.sign(np.diag(r)), atol=1e-5)
    assert_allclose(moved["other"], w - rate * g, rtol=1e-5)


@each_optimiser
def test_finds_the_leading_eigenspace_on_a_schedule(make, rng):
    def gain(w):
        return jnp.sum(jnp.arange(1, 6)[:, None] * w**2)

    tx = make(optax.cosine_decay_schedule(0.05, 500), mask=True)
    w = run(tx, orthonormal(rng, 5, 2), lambda w, _: -jax.grad(gain)(w), 500)
    assert gain(w) == pytest.approx(9, abs=1e-3)


def wild_walk(tx, w, steps):
    noise = jax.random.normal(jax.random.key(0), (7, *w.shape))
    end = run(
        tx, {"stiefel": w}, lambda _, i: {"stiefel": noise[i % 7] * 10.0 ** (i % 13 - 6)}, steps
    )
    w = np.float64(end["stiefel"])
    return np.abs(w.mT @ w - np.eye(w.shape[-1])).max()


@each_optimiser
@pytest.mark.parametrize("decay", [0.0, 0.1])
def test_stays_orthonormal_under_wild_gradients(make, decay, rng):
    assert wild_walk(make(0.01, weight_decay=decay), orthonormal(rng, 2, 12, 6), 10_000) < 1e-5


@pytest.mark.parametrize("steps", [39, pytest.param(10_000, marks=pytest.mark.slow)])
def test_stays_orthonormal_at_the_papers_size(steps, rng):
    with linalg.lapack.single_threaded():
        tx = optim.stiefel_sgd(0.01, weight_decay=0.1)
        assert wild_walk(tx, orthonormal(rng, 400, 200), steps) < 1e-5


@each_optimiser
def test_a_zero_gradient_changes_nothing(make, rng):
    params = {"stiefel": orthonormal(rng, 6, 3)}
    moved = run(make(0.1), params, lambda p, _: optax.tree.zeros_like(p), 3)
    assert_array_equal(moved["stiefel"], params["stiefel"])


def test_other_weights_get_plain_adamw(rng):
    params = {"stiefel": {"kernel": np.float32(rng.normal(size=(2, 3)))}}
    ours = run(optim.stiefel_adam(0.1, weight_decay=0.2), params, lambda p, _: p, 5)
    plain = run(optax.adamw(0.1, weight_decay=0.2), params, lambda p, _: p, 5)
    assert_allclose(ours["stiefel"]["kernel"], plain["stiefel"]["kernel"], rtol=1e-6)


def test_misuse_is_explained():
    tx, params = optim.stiefel_sgd(0.1), {"stiefel": jnp.ones((2, 3))}
    with pytest.raises(ValueError, match=r"d ≥ k, not \(2, 3\)"):
        tx.update(params, tx.init(params), params)
    with pytest.raises(ValueError, match="params"):
        tx.update(params, tx.init(params))
