"""Functions of batches of wide matrices, and their gradients, in single precision.

Every side takes and returns NumPy arrays, and each peer is timed with and without its threads.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy.linalg
import torch
from pyriemann.geometry import base
from threadpoolctl import ThreadpoolController

from benchmarks.timing import Options, Row, compare
from spdjax import linalg

# Our function, pyRiemann's, and the same function of eigenvalues for NumPy or PyTorch.
_FUNCTIONS: dict[str, tuple[Any, Any, Any]] = {
    "logm": (linalg.logm, base.logm, lambda xp, s: xp.log(s)),
    "sqrtm": (linalg.sqrtm, base.sqrtm, lambda xp, s: xp.sqrt(s)),
    "invsqrtm": (partial(linalg.powm, p=-0.5), base.invsqrtm, lambda xp, s: 1 / xp.sqrt(s)),
    "expm": (linalg.expm, base.expm, lambda xp, s: xp.exp(s)),
}


def rows(options: Options) -> Iterator[Row]:
    sizes = [(16, 384)] if options.quick else [(32, 256), (16, 384), (8, 600), (4, 1024)]
    for count, d in sizes:
        for name in _FUNCTIONS if d == 384 else ["logm"]:
            yield from _rows(name, count, d)


def _rows(name: str, count: int, d: int) -> Iterator[Row]:
    ours, theirs, of_values = _FUNCTIONS[name]
    frames = np.random.default_rng(0).standard_normal((count, 2 * d, d), np.float32)
    x, g = frames.mT @ frames / (2 * d), frames[:, :d] + frames[:, :d].mT
    values, u = np.linalg.eigh(np.float64(x[0]))
    f = of_values(np, values)
    gaps = values[:, None] - values + np.eye(d)
    tangents = (of_values(np, values * (1 + 1e-6)) - of_values(np, values * (1 - 1e-6))) / 2e-6
    slopes = (f[:, None] - f) / gaps + np.diag(tangents / values)

    def by_scipy() -> np.ndarray:
        pairs = (scipy.linalg.eigh(a, driver="evd", check_finite=False) for a in x)
        return np.stack([(u * of_values(np, s)) @ u.T for s, u in pairs])

    def by_torch(x: torch.Tensor) -> torch.Tensor:
        s, u = torch.linalg.eigh(x)
        return (u * of_values(torch, s)[:, None]) @ u.mT

    def torch_gradient(function: Callable[[torch.Tensor], torch.Tensor]) -> np.ndarray:
        leaf = torch.from_numpy(x).requires_grad_()
        return torch.autograd.grad(function(leaf), leaf, torch.from_numpy(g))[0].numpy()

    in_torch: dict[str, Any] = {"PyTorch's eigh": by_torch}
    if name == "expm":
        in_torch["PyTorch's matrix_exp"] = torch.linalg.matrix_exp
    peers: dict[str, Any] = {"pyRiemann": partial(theirs, x), "SciPy's eigh": by_scipy}
    peers |= {k: lambda fn=fn: fn(torch.from_numpy(x)).numpy() for k, fn in in_torch.items()}
    work = f"{name}, {count} × {d} × {d}: synthetic"
    yield compare(work, lambda: np.asarray(ours(x)), _both(peers), partial(_errors, (u * f) @ u.T))

    @jax.jit
    def value_and_gradient(x: jax.Array, g: jax.Array) -> tuple[jax.Array, jax.Array]:
        y, pull_back = jax.vjp(ours, x)
        return y, pull_back(g)[0]

    yield compare(
        f"Value and gradient of {work}",
        lambda: np.asarray(value_and_gradient(x, g)[1]),
        _both({k: partial(torch_gradient, fn) for k, fn in in_torch.items()}),
        partial(_errors, u @ (slopes * (u.T @ g[0] @ u)) @ u.T),
    )


def _both(peers: dict[str, Any]) -> dict[str, Any]:
    single = ThreadpoolController().wrap(limits=1)
    return peers | {f"{name}, one thread": single(call) for name, call in peers.items()}


def _errors(exact: np.ndarray, *results: np.ndarray) -> str:
    """How far the first matrix of each side is from its value in double precision."""
    errors = [float(np.linalg.norm(y[0] - exact) / np.linalg.norm(exact)) for y in results]
    if not errors[0] < 1e-4:
        raise ValueError(f"the result is off by {errors[0]:.1e}")
    return "error {:.0e}, the peer's {:.0e}".format(*errors)
