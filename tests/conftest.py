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
            stream.height, stream.width = frames[0].shape[:2]
            stream.pix_fmt = pixels
            stream.bit_rate = 0 if codec.startswith("libx") else 100 * frames[0].size
            for tick, picture in zip(ticks or range(len(frames)), frames, strict=True):
                rgb = picture if picture.ndim == 3 else np.dstack([picture] * 3)
                frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
                frame.pts = tick
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return path

    return write
