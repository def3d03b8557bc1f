"""Kernels for matrices, written for the lanes of the CPU's vector registers.

LAPACK leaves most of a core idle on a small matrix, so most of these take 16 at once, one in each
lane. The kernels are compiled by Numba, and XLA calls them as it calls LAPACK, so they work under
`jit` and never enter Python.
"""

import pkgutil
import threading
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

WIDTH = 16
ROWS = 16  # One part of a table of distances has this many rows.

_registering = threading.Lock()


def call(kernel: str, inputs: list[Array], outputs: list[Any], *sizes: int) -> Any:
    """Arrays like `outputs` from a `kernel` named "module:function" here. See `bridge`.

    Loading a kernel can fail, so call this through `attempt`.
    """
    from spdjax._kernels.lanes import bridge

    with _registering:  # XLA refuses a second target of one name
        target = bridge.register(pkgutil.resolve_name(f"{__name__}.{kernel}"), inputs[0].dtype.name)
    words = np.array(sizes, np.int64).view(np.int32)  # JAX may have no 64-bit type
    return jax.ffi.ffi_call(target, outputs, vmap_method="sequential")(words, *inputs)
