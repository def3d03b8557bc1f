"""Exchange arrays between the processes of a distributed run."""

import json

import numpy as np
from jax.experimental import multihost_utils


def gather(array: np.ndarray) -> list[np.ndarray]:
    """Every process's `array`. They travel as bytes, since JAX has no strings or 64-bit ids."""
    message = json.dumps([array.dtype.str, array.shape]).encode() + b"\n" + array.tobytes()
    longest = int(multihost_utils.process_allgather(np.int32(len(message))).max())
    padded = np.frombuffer(message.ljust(1 << longest.bit_length()), np.uint8)
    arrays = []
    for received in multihost_utils.process_allgather(padded):
        header, body = received.tobytes().split(b"\n", 1)
        dtype, shape = json.loads(header)
        arrays.append(np.ndarray(shape, dtype, body))
    return arrays
