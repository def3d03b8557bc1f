import json
import os
from pathlib import Path

import av
import jax
import numpy as np
import pytest

jax.config.update("jax_num_cpu_devices", 4)  # for the tests of meshes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which the project does not ship."""
    folder = Path(os.environ.get("SPDJAX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real data sets: set SPDJAX_DATA to their folder")
    return folder


@pytest.fixture
def with_spectrum(rng):
    """Make symmetric float64 matrices with given eigenvalues (..., d) and random eigenvectors."""

    def make(values):
        values = np.asarray(values, float)
        q, _ = np.linalg.qr(rng.normal(size=(*values.shape, values.shape[-1])))
        return (q * values[..., None, :]) @ q.mT

    return make


@pytest.fixture(scope="session")
def write_video():
    """Writes grey or RGB frames as a video, at 25 a second unless `ticks` of 1/25 s are given."""

    def write(path, frames, codec="mpeg4", ticks=None, muxer=None, pixels="yuv420p", **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w", options=muxer) as file:
            stream = file.add_stream(codec, 25, options)
            encoder = stream.codec_context
            encoder.height, encoder.width = frames[0].shape[:2]
            encoder.pix_fmt = pixels
            encoder.bit_rate = 0 if codec.startswith("libx") else 100 * frames[0].size
            for tick, picture in zip(ticks or range(len(frames)), frames, strict=True):
                rgb = picture if picture.ndim == 3 else np.dstack([picture] * 3)
                frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
                frame.pts = tick
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return path

    return write


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' tokens out of the user's cache."""
    os.environ["SPDJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def write_network():
    """Write a small DINOv2 with random weights to a folder, in the published layout."""

    def write(folder, seed=0, **changes):
        import safetensors.numpy

        from spdjax.features import dinov2, weights

        config = {
            "model_type": "dinov2",
            "hidden_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "mlp_ratio": 2,
            "patch_size": 14,
            "image_size": 70,
            "layer_norm_eps": 1e-6,
        } | changes
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "model.safetensors").touch()
        rng, params = np.random.default_rng(seed), {}
        for name, shape in dinov2.parameter_shapes(weights.architecture(folder)).items():
            near_one = len(shape) == 1 and not name.endswith("bias")
            spread = np.prod(shape[1:]) ** -0.5 if len(shape) in (2, 4) else 0.05
            params[name] = np.float32(rng.normal(near_one, spread, shape))
        safetensors.numpy.save_file(params, folder / "model.safetensors", {"format": "pt"})
        return folder

    return write


@pytest.fixture(scope="session")
def tiny_network(write_network, tmp_path_factory):
    """A folder to pass as `features`. Its tokens are 32 wide."""
    return write_network(tmp_path_factory.mktemp("network"))


@pytest.fixture(scope="session")
def published_network():
    """The name of the default weights. They are downloaded only if SPDJAX_WEIGHTS is set."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache("facebook/dinov2-small", "model.safetensors")
    if not (isinstance(cached, str) or os.environ.get("SPDJAX_WEIGHTS")):
        pytest.skip("needs the published weights: set SPDJAX_WEIGHTS=1 to download them")
    return "dinov2-small"
