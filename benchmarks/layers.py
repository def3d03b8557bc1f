"""Single functions and layers at sizes that nothing was tuned to, beside spd_learn and geoopt."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import geoopt
import jax
import numpy as np
import optax
import torch
from spd_learn import functional, modules

from benchmarks.sets import spd
from benchmarks.timing import Options, Row, compare, near
from benchmarks.torch_network import torch_device
from spdjax import nn, optim


def rows(options: Options) -> Iterator[Row]:
    logarithm = nn.LogEig(), modules.LogEig(upper=False, flatten=False)
    sizes = [(1, 3), (4097, 3), (1, 63), (257, 27), (33, 130), (1, 1000)]
    for count, d in sizes[1:4] if options.quick else sizes:
        yield _layer(*logarithm, spd(count, d))
    x = spd(129, 45)
    yield _layer(nn.BiMap(19), modules.BiMap(45, 19, parametrized=False), x)
    for shape in [(4097, 2, 9), (33, 41, 400), (5, 5000, 64)]:
        frames = np.random.default_rng(0).standard_normal(shape, np.float32)
        yield _layer(nn.CovariancePool(0.0), _Function(_pooled), frames)
    yield _optimiser("sgd", 27, 11)
    if options.quick:
        return
    with jax.enable_x64():
        row = _layer(*logarithm, np.float64(x))
    yield row
    yield _layer(nn.ReEig(0.5), modules.ReEig(0.5), x)
    yield _layer(nn.ExpEig(), modules.ExpEig(upper=False, flatten=False), x)
    yield _layer(nn.PowerEig(), _Function(functional.matrix_sqrt.apply), x)
    yield _layer(
        nn.SPDBatchNorm(use_running_average=False), modules.SPDBatchNormMean(45, n_iter=10), x
    )
    yield _layer(nn.Shrinkage(0.5), modules.Shrinkage(45), x)
    yield _layer(
        nn.TraceNorm(), _Function(lambda x: x / x.diagonal(0, 1, 2).sum(1)[:, None, None]), x
    )
    yield _layer(nn.Vech(), _Function(functional.sym_to_upper), x)
    yield _optimiser("sgd", 1000, 130)
    yield _optimiser("adam", 1000, 130)


class _Function(torch.nn.Module):
    def __init__(self, forward: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.forward = forward  # type: ignore[method-assign, assignment]


def _pooled(frames: torch.Tensor) -> torch.Tensor:
    centred = frames - frames.mean(-2, keepdim=True)
    return centred.mT @ centred / (frames.shape[-2] - 1)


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
    name = "PyTorch" if isinstance(layer, nn.CovariancePool | nn.TraceNorm) else "spd_learn"
    shape = " × ".join(map(str, x.shape))
    return compare(
        f"`{type(layer).__name__}` and its gradient, {shape}, {x.dtype}: synthetic",
        lambda: jax.block_until_ready(ours())[1],
        {name: _finished(theirs)},
        lambda a, b: near(a, b.cpu().numpy()),
    )


def _optimiser(name: str, d: int, k: int) -> Row:
    rng = np.random.default_rng(0)
    w = np.linalg.qr(rng.standard_normal((d, k), np.float32))[0]
    g = rng.standard_normal((d, k), np.float32) / d
    ours, peer, rate = {
        "sgd": (optim.stiefel_sgd, geoopt.optim.RiemannianSGD, 0.01),
        "adam": (optim.stiefel_adam, geoopt.optim.RiemannianAdam, 0.001),
    }[name]
    tx = ours(rate, mask=True)  # type: ignore[operator]

    @jax.jit
    def step(w: jax.Array, g: jax.Array, state: Any) -> Any:
        updates, state = tx.update(g, state, w)
        return optax.apply_updates(w, updates), state

    start = torch.tensor(w, device=torch_device())
    weight = geoopt.ManifoldParameter(start.clone(), geoopt.EuclideanStiefel())
    weight.grad = torch.tensor(g, device=torch_device())
    optimiser = peer([weight], rate)

    def theirs() -> torch.Tensor:
        weight.data.copy_(start)
        optimiser.step()
        return weight.data

    arguments = jax.device_put((w, g, tx.init(w)))
    return compare(
        f"A step of `stiefel_{name}`, {d} × {k}: synthetic",
        partial(step, *arguments),
        {"geoopt": _finished(theirs)},
        lambda a, b: near(a[0], b.cpu().numpy()) if name == "sgd" else "geoopt's has one variance",
    )


def _finished(call: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    def wait() -> torch.Tensor:
        result = call()
        torch.get_device_module(torch_device()).synchronize()
        return result

    return wait
