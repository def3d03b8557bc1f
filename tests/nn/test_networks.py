from functools import partial

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from spdjax import linalg, losses, nn, optim

DIMS, EPS = (12, 9, 6, 4), 0.05
MODEL = nn.SPDHNet(DIMS, bits=8, classes=3, eps=EPS)
LABELS = np.arange(6) % 3


@pytest.fixture(scope="module")
def params():
    return jax.jit(MODEL.init)(jax.random.key(0), jnp.eye(12))["params"]


def fast(params, x):
    return MODEL.apply({"params": params}, x)


def literal(params, x):
    x = linalg.dense(x)
    for i, width in enumerate(DIMS[1:]):
        x = nn.ReEig(EPS).apply({}, x) if i else x
        x = nn.BiMap(width).apply({"params": params["backbone"][f"BiMap_{i}"]}, x)
    return nn.HashingBlock(8, 3).apply({"params": params["head"]}, nn.LogEig().apply({}, x))


@partial(jax.jit, static_argnums=0)
def step(network, params, x):
    """The features, the weight updates, and the gradient of the input."""

    def loss(params, x):
        out = network(params, x)
        pairs = losses.pairwise(out.features, LABELS)
        return losses.classification(out.logits, LABELS) + pairs, out.features

    (gradient, dx), features = jax.grad(loss, (0, 1), has_aux=True)(params, x)
    tx = optim.stiefel_sgd(0.1)
    return features, tx.update(gradient, tx.init(params), params)[0], dx


@pytest.mark.parametrize("active", [[], [1, 5], range(6)], ids=["idle", "mixed", "active"])
@pytest.mark.parametrize("form", ["bare", "bounded", "factored"])
def test_the_merged_path_equals_the_literal_layers(params, form, active, rng):
    shift = np.float32([0.01 if i in active else 0.2 for i in range(6)])
    x = linalg.Factored(np.float32(rng.normal(size=(6, 5, 12))) / 2, shift)
    x = {"factored": x, "bare": linalg.dense(x), "bounded": linalg.Bounded(linalg.dense(x), shift)}
    results = [jax.tree.leaves(step(network, params, x[form])) for network in (fast, literal)]
    for ours, expected in zip(*results, strict=True):
        assert_allclose(ours, expected, atol=1e-6 + 2e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "wrap",
    [
        optax.flatten,
        lambda tx: optax.contrib.schedule_free(tx, 0.3),
        lambda tx: optax.chain(tx, optax.apply_every(3)),
    ],
    ids=["flatten", "schedule_free", "apply_every"],
)
def test_wrappers_that_leave_the_manifold_leave_the_literal_layers(wrap, params, rng):
    tx, moved = wrap(optim.stiefel_sgd(0.3)), jax.device_get(params)
    state, update = jax.jit(tx.init)(moved), jax.jit(tx.update)
    for _ in range(6):
        gradient = jax.tree.map(lambda w: np.float32(rng.normal(size=w.shape) / 4), moved)
        updates, state = update(gradient, state, moved)
        moved = jax.tree.map(np.add, moved, updates)
    w = moved["backbone"]["BiMap_1"]["stiefel"]
    assert np.abs(w.T @ w - np.eye(6)).max() > 1e-3
    x = linalg.Factored(np.float32(rng.normal(size=(6, 5, 12))) / 2, np.full(6, EPS, np.float32))
    assert_allclose(step(fast, moved, x)[0], step(literal, moved, x)[0], atol=1e-4)


def test_any_leading_axes_and_vmap(params, with_spectrum, rng):
    x = with_spectrum(rng.uniform(0, 0.5, (2, 3, 12)))
    expected = jax.jit(literal)(params, x).features
    assert_allclose(jax.jit(fast)(params, x).features, expected, atol=1e-4)
    assert_allclose(jax.jit(jax.vmap(fast, (None, 0)))(params, x).features, expected, atol=1e-4)
    assert_allclose(jax.jit(fast)(params, x[1, 2]).features, expected[1, 2], atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_weights_take_the_inputs_type_and_a_batch_may_be_empty(dtype):
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"):
        results = jax.eval_shape(
            MODEL.init_with_output, jax.random.key(0), np.ones((0, 12, 12), dtype)
        )
    assert {leaf.dtype.name for leaf in jax.tree.leaves(results)} == {dtype}


def test_degenerate_matrices_give_finite_results(params, rng):
    v = rng.normal(size=(6, 12, 1)) * np.array([0, 1e-10, 1e-3, 1, 1e3, 1e6])[:, None, None]
    results = step(fast, params, np.float32(v @ v.mT))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_a_nan_matrix_spoils_only_its_own_output(params, with_spectrum, rng):
    x = np.float32(with_spectrum(rng.uniform(0, 0.5, (6, 12))))
    clean = step(fast, params, x)[0]
    x[0, 0, 0] = np.nan
    assert_allclose(step(fast, params, x)[0][1:], clean[1:], atol=1e-6)


def test_a_cnn_in_front_learns(rng):
    class Model(flax.linen.Module):
        @flax.linen.compact
        def __call__(self, clips):
            frames = flax.linen.Conv(6, (3, 3))(clips).mean((-3, -2))
            return nn.SPDNet((6, 5, 4), classes=3)(nn.CovariancePool(factored=True)(frames)).logits

    clips, tx = np.float32(rng.normal(size=(6, 8, 4, 4, 2))), optim.stiefel_adam(0.02)
    start = jax.jit(Model().init)(jax.random.key(0), clips)

    def update(carry, _):
        weights, state = carry
        value, gradient = jax.value_and_grad(
            lambda w: losses.classification(Model().apply(w, clips), LABELS)
        )(weights)
        updates, state = tx.update(gradient, state, weights)
        return (optax.apply_updates(weights, updates), state), value

    (end, _), values = jax.lax.scan(update, (start, tx.init(start)), length=40)
    assert values[-1] < values[0] / 5
    assert np.abs(end["params"]["Conv_0"]["kernel"] - start["params"]["Conv_0"]["kernel"]).max() > 0


def test_stiefel_weights_keep_their_mark_through_the_nnx_bridge():
    try:
        from flax import nnx
    except (ImportError, AttributeError, TypeError):
        pytest.skip("NNX does not import with this pair of Flax and JAX")
    model = nnx.bridge.ToNNX(nn.BiMap(2), rngs=nnx.Rngs(0)).lazy_init(jnp.eye(3))
    assert jax.tree.leaves(optim.stiefel_mask(nnx.state(model, nnx.Param))) == [True]


def test_wrong_widths_are_named():
    with pytest.raises(ValueError, match=r"12.*width is 5"):
        MODEL.init(jax.random.key(0), jnp.eye(5))
    with pytest.raises(ValueError, match="width 5 to 7"):
        nn.BiMap(7).init(jax.random.key(0), jnp.eye(5))
