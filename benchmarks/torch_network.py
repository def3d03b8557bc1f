"""The peer: SPDHNet from spd_learn's layers, trained by geoopt."""

from itertools import pairwise

import geoopt
import numpy as np
import torch
from spd_learn.modules import BiMap, LogEig, ReEig

from spdjax import devices
from spdjax.train.paper import PaperNetwork, PaperRecipe


def torch_device() -> str:
    """PyTorch's name for the device that JAX is on."""
    return "cuda" if devices.current().platform == "gpu" else "cpu"


class TorchNetwork(torch.nn.Module):
    """The same network as `network`, from the same weights."""

    def __init__(self, network: PaperNetwork, device: str) -> None:
        super().__init__()
        layers = []
        for i, (d, k) in enumerate(pairwise(network.dims)):
            bimap = BiMap(d, k, parametrized=False)
            weight = _tensor(network.params["backbone"][f"BiMap_{i}"]["stiefel"], device)
            bimap.weight = geoopt.ManifoldParameter(weight, geoopt.EuclideanStiefel())
            layers += [bimap, ReEig(network.eps)]
        self.backbone = torch.nn.Sequential(*layers[:-1], LogEig(upper=False, flatten=True))
        self.hash, self.classifier = (
            _linear(network.params["head"][name], device) for name in ("hash", "classifier")
        )
        self.to(device)
        self.optimiser = geoopt.optim.RiemannianSGD(self.parameters(), PaperRecipe.learning_rate)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.tanh(self.hash(self.backbone(x)))

    def step(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        features = self(x)
        inner = features @ features.T
        pairs = torch.nn.functional.softplus(inner) - (labels[:, None] == labels) * inner
        loss = (
            torch.nn.functional.cross_entropy(self.classifier(features), labels)
            + PaperRecipe.alpha * pairs.triu(1).sum() / max(len(x) * (len(x) - 1) / 2, 1)
            + PaperRecipe.beta * (features.abs() - 1).abs().sum()
        )
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def epoch(self, x: torch.Tensor, labels: torch.Tensor, order: np.ndarray, size: int) -> float:
        batches = torch.from_numpy(order).to(x.device).split(size)
        return float(sum(self.step(x[rows], labels[rows]) * len(rows) for rows in batches)) / len(x)

    @torch.no_grad()
    def features(self, x: torch.Tensor, size: int) -> np.ndarray:
        """From matrices or, if they are not square, from frames, on the host."""
        parts = []
        for part in x.split(size):
            part = part.to(self.hash.weight.device)
            parts.append(self(part if part.shape[1] == part.shape[2] else _pool(part)))
        return torch.cat(parts).cpu().numpy()


def _pool(frames: torch.Tensor) -> torch.Tensor:
    centred = frames - frames.mean(1, keepdim=True)
    covariance = centred.mT @ centred / (frames.shape[1] - 1)
    diagonal = covariance.diagonal(dim1=1, dim2=2)
    diagonal += 1e-3 * diagonal.sum(1, keepdim=True)
    return covariance


def _tensor(array: np.ndarray, device: str) -> torch.Tensor:
    return torch.tensor(np.asarray(array), device=device)


def _linear(params: dict[str, np.ndarray], device: str) -> torch.nn.Linear:
    layer = torch.nn.Linear(*params["kernel"].shape)
    layer.weight.data = _tensor(params["kernel"].T, device)
    layer.bias.data = _tensor(params["bias"], device)
    return layer
