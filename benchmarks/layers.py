"""Single functions and layers at sizes that nothing was tuned to, beside spd_learn and geoopt."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import geoopt
import jax
import numpy as np
import optax
import torch
from spd_learn import modules

from benchmarks.timing import Options, Row, compare, near
from benchmarks.torch_network import torch_device
from spdjax import nn, optim


def rows(options: Options) -> Iterator[Row]:
    sizes = [(1, 3), (4097, 3), (1, 63), (257, 27), (33, 130), (1, 1000)]
    for count, d in sizes[1:4] if options.quick else sizes:
        yield _layer(nn.LogEig(), modules.LogEig(upper=False, flatten=False), _spd(count, d))
    x = _spd(129, 45)
    if not options.quick:
        with jax.enable_x64():
            row = _layer(nn.LogEig(), modules.LogEig(upper=False, flatten=False), np.float64(x))
        yield row
        yield _layer(nn.ReEig(0.5), modules.ReEig(0.5), x)
        yield _layer(nn.ExpEig(), modules.ExpEig(upper=False, flatten=False), x)
        yield _layer(nn.SPDBatchNorm(), modules.SPDBatchNormMean(45, n_iter=10), x)
        yield _layer(nn.Shrinkage(0.5), modules.Shrinkage(45), x)
    yield _layer(nn.BiMap(19), modules.BiMap(45, 19, parametrized=False), x)
    for shape in [(4097, 2, 9), (33, 41, 400), (5, 5000, 64)]:
        frames = np.random.default_rng(0).standard_normal(shape, np.float32)
        yield _layer(nn.CovariancePool(0.0), _TorchPool(), frames)
    for d, k in [(27, 11), (1000, 130)]:
        yield _optimiser(d, k)


class _TorchPool(torch.nn.Module):
    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        centred = frames - frames.mean(-2, keepdim=True)
        return centred.mT @ centred / (frames.shape[-2] - 1)


def _spd(count: int, d: int) -> np.ndarray:
    frames = np.random.default_rng(0).standard_normal((count, 2 * d, d), np.float32)
    return frames.mT @ frames / (2 * d) + np.eye(d, dtype=np.float32) / 10


def _layer(layer: Any, peer: Any, x: Any) -> Row:
    """The output, and the gradients of its sum of squares."""
    variables = layer.init(jax.random.key(0), x)
    peer.to(torch_device())
    if isinstance(layer, nn.BiMap):
        peer.weight.data[:] = torch.tensor(np.asarray(variables["params"]["stiefel"]))
    tensor = torch.tensor(x, device=torch_device(), requires_grad=True)

    def loss(variables: Any, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        y, _ = layer.apply(variables, x, mutable="batch_stats")
        return (y**2).sum(), y

    def theirs() -> torch.Tensor:
        tensor.grad = None
        y = peer(tensor)
        (y**2).sum().backward()
        return y.detach()

    ours = partial(jax.jit(jax.grad(loss, (0, 1), has_aux=True)), variables, jax.device_put(x))
    name = "PyTorch" if isinstance(peer, _TorchPool) else "spd_learn"
    shape = " × ".join(map(str, x.shape))
    return compare(
        f"`{type(layer).__name__}` and its gradient, {shape}, {x.dtype}: synthetic",
        lambda: jax.block_until_ready(ours())[1],
        {name: _finished(theirs)},
        lambda a, b: near(a, b.cpu().numpy()),
    )


def _optimiser(d: int, k: int) -> Row:
    rng = np.random.default_rng(0)
    w = np.linalg.qr(rng.standard_normal((d, k), np.float32))[0]
    g = rng.standard_normal((d, k), np.float32) / d
    tx = optim.stiefel_sgd(0.01, mask=True)
    step = jax.jit(lambda w, g: optax.apply_updates(w, tx.update(g, tx.init(w), w)[0]))
    start = torch.tensor(w, device=torch_device())
    weight = geoopt.ManifoldParameter(start.clone(), geoopt.EuclideanStiefel())
    weight.grad = torch.tensor(g, device=torch_device())
    sgd = geoopt.optim.RiemannianSGD([weight], 0.01)

    def theirs() -> torch.Tensor:
        weight.data.copy_(start)
        sgd.step()
        return weight.data

    arguments = jax.device_put((w, g))
    return compare(
        f"A step of `stiefel_sgd`, {d} × {k}: synthetic",
        partial(step, *arguments),
        {"geoopt": _finished(theirs)},
        lambda a, b: near(a, b.cpu().numpy()),
    )


def _finished(call: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    def wait() -> torch.Tensor:
        result = call()
        torch.get_device_module(torch_device()).synchronize()
        return result

    return wait
