"""Pairwise distances on a CPU, outside jit.

LAPACK leaves most of a core idle on a small matrix, so these kernels solve 16 at once, one in each
lane of the vector registers.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Array, Float

from spdjax.geometry import tiles
from spdjax.geometry.factors import inverse
from spdjax.linalg import lapack

Stack = Float[np.ndarray, "n d d"]

_WIDEST = 128  # beyond it, 16 matrices no longer fit a core's cache
_FEWEST = 16


def suits(metric: str, stacks: list[Array]) -> bool:
    """Whether these matrices are on a CPU, small and many, under a metric that has a kernel."""
    try:
        platforms = {device.platform for x in stacks for device in x.devices()}
    except jax.errors.ConcretizationTypeError:  # under jit, vmap or grad
        return False
    return (
        metric in ("airm", "logeuclid", "stein")
        and platforms == {"cpu"}
        and all(x.ndim == 3 and x.shape[-1] <= _WIDEST for x in stacks)
        and len(stacks[-1]) >= _FEWEST
    )


def table(metric: str, *stacks: Array) -> Float[Array, "n m"]:
    """The squared distances between two stacks, or within one."""
    from spdjax.geometry.host import kernels

    if metric == "logeuclid":
        return _euclidean(*(_logs(np.asarray(x)) for x in stacks))
    if metric == "stein":
        return jax.device_put(_divergences(*map(np.asarray, stacks)))
    with lapack.single_threaded():
        whiteners, roots = jax.device_get(_factors(stacks[0], stacks[-1]))
    squares = np.zeros((len(whiteners), len(roots)), roots.dtype)
    _on_every_core(kernels.affine_invariant, whiteners, roots, len(stacks) == 1, squares)
    return jax.device_put(squares + squares.T if len(stacks) == 1 else squares)


def _logs(x: Stack) -> Float[np.ndarray, "n d*(d+1)/2"]:
    from spdjax.geometry.host import kernels

    n, d, _ = x.shape
    logs = np.empty((n, d * (d + 1) // 2), x.dtype)
    _on_every_core(kernels.logarithms, x, logs)
    return logs


def _divergences(*stacks: Stack) -> Float[np.ndarray, "n m"]:
    from spdjax.geometry.host import kernels

    def of_sums(a: Stack, b: Stack, within: bool = False) -> Float[np.ndarray, "n m"]:
        logs = np.zeros((len(a), len(b)))
        _on_every_core(kernels.log_determinants, np.array(a), np.array(b), within, logs)
        return logs + logs.T if within else logs

    own = [of_sums(np.zeros_like(x[:1]), 2 * x) for x in stacks]
    squares = of_sums(stacks[0], stacks[-1], len(stacks) == 1) - (own[0].T + own[-1]) / 2
    if len(stacks) == 1:
        np.fill_diagonal(squares, 0)
    return np.maximum(squares, 0).astype(stacks[0].dtype)


def _on_every_core(kernel: Callable[..., None], *arguments: object) -> None:
    import numba

    cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda core: kernel(*arguments, core, cores), range(cores)))


@jax.jit
def _factors(a: Array, b: Array) -> tuple[Array, Array]:
    return inverse(lapack.cholesky(a)), lapack.cholesky(b)


_euclidean = jax.jit(tiles.euclidean)
