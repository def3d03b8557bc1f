"""Exchange arrays between the processes of a distributed run."""

import io

import numpy as np
from jax.experimental import multihost_utils


def gather(array: np.ndarray) -> list[np.ndarray]:
    """Every process's `array`. They travel as bytes, since JAX has no strings or 64-bit ids."""
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    longest = int(multihost_utils.process_allgather(np.int32(file.tell())).max())
    padded = np.frombuffer(file.getvalue().ljust(1 << longest.bit_length()), np.uint8)
    return [np.load(io.BytesIO(each)) for each in multihost_utils.process_allgather(padded)]
