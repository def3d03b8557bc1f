import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_set():
    """Writes frames as a folder of PNG files."""

    def write(folder, frames):
        folder.mkdir(parents=True, exist_ok=True)
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / f"frame{number}.png")
        return folder

    return write


@pytest.fixture
def pixels(rng):
    """Four sets of three 20×20 frames."""
    return rng.integers(0, 256, (4, 3, 20, 20), np.uint8)


@pytest.fixture
def clean(tmp_path, pixels, write_set):
    """The same sets as class/set/frame.png."""
    for name, frames in zip(["cat/1", "cat/2", "dog/1", "dog/2"], pixels, strict=True):
        write_set(tmp_path / "sets" / name, frames)
    return tmp_path / "sets"
