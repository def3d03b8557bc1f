"""A training step of the TSMNet example, beside spd_learn's model from the same weights."""

from collections.abc import Iterator
from typing import Any

import geoopt
import jax
import numpy as np
import torch
from spd_learn.models import TSMNet as PeerNetwork
from spd_learn.modules import BiMap

from benchmarks.timing import Options, Row, compare, near
from benchmarks.torch_network import torch_device
from examples.tsmnet import TSMNet, trainer
from spdjax import optim

_RATE, _CLASSES = 1e-3, 4


def rows(options: Options) -> Iterator[Row]:
    for shape in [(50, 22, 750)] if options.quick else [(50, 22, 750), (32, 64, 256)]:
        yield _step(np.random.default_rng(0).standard_normal(shape, np.float32))


def _step(eeg: np.ndarray) -> Row:
    """Both take one Karcher step to a detached mean, in one domain, which is all the peer has."""
    labels, session = np.arange(len(eeg)) % _CLASSES, np.zeros(len(eeg), int)
    model, tx = TSMNet(_CLASSES, sessions=1), optim.stiefel_adam(_RATE)
    variables = jax.jit(model.init, static_argnums=3)(jax.random.key(0), eeg, session, False)
    arguments = jax.device_put((variables, tx.init(variables["params"]), eeg, session, labels))
    step, peer = trainer(model, tx), _peer(jax.device_get(variables["params"]))
    optimiser = geoopt.optim.RiemannianAdam(peer.parameters(), _RATE)
    x, y = (torch.tensor(a, device=torch_device()) for a in (eeg, labels))

    def theirs() -> float:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(peer(x), y)
        loss.backward()
        optimiser.step()
        return loss.item()

    return compare(
        f"A training step of TSMNet, {' × '.join(map(str, eeg.shape))}: synthetic",
        lambda: step(*arguments),
        {"spd_learn": theirs},
        lambda ours, loss: near(ours[2], loss),
    )


def _peer(params: Any) -> torch.nn.Module:
    peer = PeerNetwork(n_chans=params["spatial"].shape[1], n_outputs=_CLASSES)
    peer.spdnet[0] = BiMap(*params["BiMap_0"]["stiefel"].shape, parametrized=False)
    stiefel = torch.tensor(params["BiMap_0"]["stiefel"])
    peer.spdnet[0].weight = geoopt.ManifoldParameter(stiefel, geoopt.EuclideanStiefel())
    for layer, weight in [
        (peer.cnn[0], params["temporal"].T),
        (peer.cnn[1], params["spatial"].transpose(2, 0, 1)),
        (peer.head, params["Dense_0"]["kernel"].T),
    ]:
        layer.weight.data[:] = torch.tensor(weight).reshape(layer.weight.shape)
        layer.bias.data[:] = 0
    return peer.to(torch_device())
