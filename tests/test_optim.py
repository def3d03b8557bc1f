from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.core import freeze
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


@each_optimiser
def test_stiefel_weights_can_take_smaller_steps(make, rng):
    params = {"stiefel": orthonormal(rng, 6, 3), "other": np.ones(2)}
    scaled, slow, fast = (
        run(tx, params, lambda p, _: optax.tree.ones_like(p), 1)
        for tx in (make(0.1, stiefel_scale=0.2), make(0.02), make(0.1))
    )
    assert_allclose(scaled["stiefel"], slow["stiefel"], atol=1e-6)
    assert_array_equal(scaled["other"], fast["other"])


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


def matrices(params):
    return jax.tree.map(lambda w: w.ndim > 1, params)


@each_optimiser
@pytest.mark.parametrize("decay", [0.0, 0.1])
@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 2, 4, 3)])
def test_a_mask_that_was_meant_for_the_decay_is_refused(make, decay, shape, rng):
    params = {"stiefel": orthonormal(rng, 6, 3), "dense": {"w": rng.normal(size=shape)}}
    with pytest.raises(ValueError, match=r"'dense/w'.*decay_mask"):
        make(0.1, weight_decay=decay, mask=matrices).init(params)


def test_that_mask_is_refused_under_jit_and_for_an_orthogonal_initialiser(rng):
    tx = optim.stiefel_adam(0.1, weight_decay=0.1, mask=matrices)
    with pytest.raises(Exception, match="decay_mask"):  # JAX chooses the type
        jax.block_until_ready(jax.jit(tx.init)({"w": jnp.ones((3, 2))}))
        jax.effects_barrier()
    with pytest.raises(ValueError, match="decay_mask"):
        tx.init({"kernel": orthonormal(rng, 5, 3)})
    tx.init({"basis": orthonormal(rng, 5, 3)})


@each_optimiser
def test_the_decay_can_be_masked(make, rng):
    params = {"stiefel": orthonormal(rng, 6, 3), "kernel": np.ones((2, 3)), "bias": np.ones(3)}
    tx = make(0.1, weight_decay=0.5, decay_mask=matrices)
    moved = run(tx, params, lambda p, _: optax.tree.zeros_like(p), 1)
    assert moved["kernel"].max() == pytest.approx(0.95)
    assert_array_equal(moved["bias"], 1)
    assert_allclose(moved["stiefel"], params["stiefel"], atol=1e-6)


@pytest.mark.parametrize(("tree", "marks"), [(freeze, dict), (dict, freeze), (freeze, freeze)])
def test_masks_match_by_their_keys(tree, marks, rng):
    params = {"a": {"w": orthonormal(rng, 6, 3)}, "b": {"u": np.ones(2), "value": np.ones(2)}}
    masks = {"mask": {"a": True, "b": False}, "decay_mask": {"a": False, "b": {"u": 1, "value": 0}}}

    def moved(params, masks):
        tx = optim.stiefel_adam(0.1, weight_decay=0.5, **masks)
        return jax.tree.leaves(run(tx, params, lambda p, _: optax.tree.ones_like(p), 2))

    w, u, value = moved(tree(params), {name: marks(mask) for name, mask in masks.items()})
    assert_allclose(w.T @ w, np.eye(3), atol=1e-5)
    assert np.abs(w - params["a"]["w"]).max() > 0.01
    assert_allclose([u[0], value[0]], [0.7075, 0.8], rtol=1e-4)
    with pytest.raises(ValueError, match="no entry for the weight b/u"):
        moved(tree(params), {"mask": marks({"a": True})})


@each_optimiser
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_weights_learn_and_keep_their_type(make, dtype, rng):
    def gain(w):
        return jnp.sum(jnp.arange(1, 6)[:, None] * w**2)

    tx = (
        make(0.03, mask=True) if make is not optim.stiefel_adam else make(0.03, eps=1e-3, mask=True)
    )
    w = run(tx, orthonormal(rng, 5, 2).astype(dtype), lambda w, _: -jax.grad(gain)(w), 300)
    assert w.dtype == dtype
    w = np.float32(w)
    assert_allclose(w.T @ w, np.eye(2), atol=0.01)
    assert gain(w) == pytest.approx(9, abs=0.15)
