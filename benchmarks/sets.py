"""The labelled sets that the benchmarks run on: real ones, or stand-ins of their shapes."""

import numpy as np

from benchmarks.timing import Options
from spdjax import data

# The path under --data; then the stand-in's sets, frames a set, features and classes.
_SETS = {
    "hockey": ("hockey/hockey_20x20.npz", 800, 41, 400, 2),
    "FPHA": ("fpha", 600, 45, 63, 45),
    "EEG": ("eeg/MotorImagery.mat", 288, 200, 22, 4),
}


def training_sets(options: Options, name: str) -> tuple[str, data.Sets]:
    """What to call the data in a row, and its training split."""
    path, count, frames, features, classes = _SETS[name]
    if options.data is not None:
        return name, data.load(options.data / path).split()[0]
    sets = synthetic(count, frames, features, classes)
    if name != "hockey":
        sets = data.Matrices(data.covariances(sets), labels=sets.labels)  # type: ignore[assignment]
    return f"synthetic, shaped as {name}", sets


def synthetic(count: int, frames: int, features: int, classes: int) -> data.ImageSets:
    """Gaussian frames, whose variances depend on the class."""
    rng = np.random.default_rng(0)
    labels = np.arange(count) % classes
    values = rng.standard_normal((count, frames, features), np.float32)
    values *= rng.lognormal(-2, 0.3, (classes, 1, features)).astype(np.float32)[labels]
    return data.ImageSets(
        values.reshape(-1, features), np.arange(count + 1) * frames, labels=labels
    )


def spd(count: int, d: int, seed: int = 0) -> np.ndarray:
    """Synthetic, well-conditioned matrices."""
    frames = np.random.default_rng(seed).standard_normal((count, 2 * d, d), np.float32)
    return frames.mT @ frames / (2 * d) + np.eye(d, dtype=np.float32) / 10
