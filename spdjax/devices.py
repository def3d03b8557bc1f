"""The choice of accelerator. Commands choose one, and the library uses JAX's default device."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from spdjax import forks


def select(accelerator: str) -> jax.Device:
    """Make `accelerator` JAX's default device, and return it. An absent one is an error."""
    try:
        device = jax.local_devices(backend=None if accelerator == "auto" else accelerator)[0]
    except RuntimeError as error:
        build = {"gpu": "jax[cuda13]", "tpu": "jax[tpu]"}.get(accelerator, "jax")
        raise ValueError(
            f"JAX finds no {accelerator.upper()} here: install '{build}' on a machine that has "
            "one, or pass --accelerator=cpu"
        ) from error
    jax.config.update("jax_default_device", device)
    return device


def current() -> jax.Device:
    """The device that new arrays land on, for work that JAX is about to do."""
    forks.require_jax()
    return _default()


def on_cpu() -> bool:
    """Whether that device is the CPU, where NumPy can do the work, even in a forked process."""
    return _default().platform == "cpu"


def _default() -> jax.Device:
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An empty array that starts at a multiple of 64 bytes, so that JAX's CPU need not copy it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def program(fn: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for a function with many products, which is never called under another `jit`.

    On a GPU it leaves the products to cuBLAS, since tuning Triton's is slow and gains nothing.
    """
    plain = jax.jit(fn, **options)
    on_gpu = jax.jit(fn, compiler_options={"xla_gpu_enable_triton_gemm": False}, **options)

    @functools.wraps(fn)
    def run(*arguments: Any) -> Any:
        return (on_gpu if current().platform == "gpu" else plain)(*arguments)

    return run
