"""The batched eigendecomposition that spdjax calls, beside each of JAX's implementations."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
from jax import lax

from benchmarks.timing import Options, Row, measure
from spdjax import devices, linalg


def rows(options: Options) -> Iterator[Row]:
    names = {"cpu": ["QR"], "gpu": ["QR", "JACOBI"], "tpu": ["JACOBI", "QDWH"]}
    sizes = [(30, 32), (30, 33), (30, 50)]
    if not options.quick:
        sizes = [(30, 12), *sizes, (30, 200), (1, 200), (1024, 32), (1024, 33), (1024, 50)]
    for count, width in sizes:
        frames = np.random.default_rng(0).standard_normal((count, 2 * width, width), np.float32)
        x = jax.device_put(frames.mT @ frames)
        seconds, first, _ = measure(partial(jax.jit(linalg.factorisations.eigh), x), 0.2)
        for name in names[devices.current().platform]:
            eigh = partial(lax.linalg.eigh, implementation=lax.linalg.EighImplementation[name])
            other = measure(partial(jax.jit(eigh), x), 0.2)[0]
            yield Row(
                f"`eigh` of {count} × {width}×{width}: synthetic", seconds, first, name, other
            )
