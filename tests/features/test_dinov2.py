import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spdjax import features
from spdjax.features import dinov2, weights


def by_transformers(folder, pictures):
    torch = pytest.importorskip("torch")
    model = pytest.importorskip("transformers").AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        return model(torch.tensor(pictures).permute(0, 3, 1, 2)).last_hidden_state.numpy()


def joined(tokens):
    return np.concatenate([tokens.summary[:, None], tokens.patches], 1)


@pytest.mark.parametrize("gated", [False, True])
def test_equals_transformers_at_any_size(write_network, tmp_path, rng, gated):
    network, params = features.pretrained(write_network(tmp_path, use_swiglu_ffn=gated))
    for size in [(70, 70), (14, 14), (45, 131), (140, 28)]:
        pictures = np.float32(rng.normal(size=(2, *size, 3)))
        ours = network.apply({"params": params}, pictures)
        np.testing.assert_allclose(joined(ours), by_transformers(tmp_path, pictures), atol=1e-4)


def test_the_published_weights_equal_transformers(published_network, rng):
    network, params = features.pretrained(published_network)
    assert network == features.Dinov2()
    pictures = np.float32(rng.normal(size=(1, 126, 170, 3)))
    theirs = by_transformers(weights.locate(published_network), pictures)
    np.testing.assert_allclose(
        joined(features.tokens(network, params, pictures)), theirs, atol=1e-3
    )


def test_bfloat16_stays_near_float32(published_network):
    from sklearn.datasets import load_sample_image

    network, params = features.pretrained(published_network)
    picture = load_sample_image("china.jpg")[None, ::4, ::4]
    exact = features.tokens(network, params, picture).patches
    rounded = features.tokens(network.clone(dtype=jnp.bfloat16), params, picture).patches
    assert rounded.dtype == np.float32
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)


def test_bytes_are_normalised(tiny_network, rng):
    network, params = features.pretrained(tiny_network)
    pictures = rng.integers(256, size=(2, 28, 28, 3), dtype=np.uint8)
    floats = np.float32((pictures / 255 - dinov2.MEAN) / dinov2.DEVIATION)
    results = (joined(features.tokens(network, params, x)) for x in (pictures, floats))
    np.testing.assert_allclose(*results, atol=1e-4)


def test_trains_in_front_of_the_layers(rng):
    import flax.linen

    from spdjax import nn

    class Model(flax.linen.Module):
        @flax.linen.compact
        def __call__(self, clips):
            tokens = features.Dinov2(8, 1, 2, 16, grid=2)(clips).patches
            return nn.LogEig()(features.AppearancePool()(tokens) + features.ChangePool()(tokens))

    with jax.enable_x64():
        clips = rng.normal(size=(2, 3, 28, 42, 3))
        variables = jax.tree.map(np.float64, jax.jit(Model().init)(jax.random.key(0), clips))
        apply = jax.jit(Model().apply)
        mapped = jax.jit(jax.vmap(Model().apply, (None, 0)))(variables, clips)
        np.testing.assert_allclose(mapped, apply(variables, clips), atol=1e-9)

        along = jax.tree.map(lambda p: rng.normal(size=p.shape), variables)

        def loss(step):
            moved = jax.tree.map(lambda p, v: p + step * v, variables, along)
            return jnp.sum(jnp.sin(apply(moved, clips)))

        slope = (loss(1e-8) - loss(-1e-8)) / 2e-8
        np.testing.assert_allclose(jax.jit(jax.grad(loss))(0.0), slope, rtol=1e-4)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators(tiny_network, platform):
    network, params = features.pretrained(tiny_network)

    def loss(params, x):
        return network.clone(dtype=jnp.bfloat16).apply({"params": params}, x).patches.sum()

    traced = jax.jit(jax.grad(loss)).trace(params, np.zeros((1, 28, 28, 3), np.uint8))
    assert "bf16" in traced.lower(lowering_platforms=(platform,)).as_text()


def test_bad_input_and_bad_folders_are_named(write_network, tiny_network, tmp_path):
    with pytest.raises(ValueError, match="RGB pictures"):
        features.tokens(*features.pretrained(tiny_network), np.zeros((3, 28, 28)))
    with pytest.raises(FileNotFoundError, match="'pixels', one of dinov2-small"):
        features.pretrained("dinov2-smal")
    config = write_network(tmp_path) / "config.json"
    text = config.read_text()
    config.write_text(text.replace('"num_hidden_layers": 2', '"num_hidden_layers": 3'))
    with pytest.raises(ValueError, match=r"has no encoder\.layer\.2"):
        features.pretrained(tmp_path)
    config.write_text(text.replace("dinov2", "vit"))
    with pytest.raises(ValueError, match="does not describe a DINOv2"):
        features.pretrained(tmp_path)


def test_without_a_network_the_error_names_both_ways_out(monkeypatch, tmp_path):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OSError, match=r"--features FOLDER.*--features pixels"):
        features.pretrained("dinov2-giant")


def test_patches_that_are_not_kept_are_not_seen(tiny_network, rng):
    network, params = features.pretrained(tiny_network)
    pictures = np.float32(rng.normal(size=(1, 28, 28, 3)))
    whole = features.tokens(network, params, pictures).patches
    shuffled = features.tokens(network, params, pictures, np.array([2, 0, 3, 1])).patches
    np.testing.assert_allclose(shuffled, whole[:, [2, 0, 3, 1]], atol=1e-5)
    top = features.tokens(network, params, pictures, np.arange(2))
    pictures[:, 14:] = 0
    np.testing.assert_array_equal(
        joined(features.tokens(network, params, pictures, np.arange(2))), joined(top)
    )
