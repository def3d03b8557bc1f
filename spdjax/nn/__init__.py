"""Layers and networks on the SPD manifold, in Flax Linen."""

from spdjax.nn.batch_norm import SPDBatchNorm
from spdjax.nn.layers import (
    BiMap,
    CovariancePool,
    ExpEig,
    LogEig,
    MultiBiMap,
    PowerEig,
    ReEig,
    Shrinkage,
    SPDDropout,
    TraceNorm,
    Vech,
)
from spdjax.nn.networks import Backbone, HashingBlock, Output, SPDHNet, SPDNet

__all__ = [
    "Backbone",
    "BiMap",
    "CovariancePool",
    "ExpEig",
    "HashingBlock",
    "LogEig",
    "MultiBiMap",
    "Output",
    "PowerEig",
    "ReEig",
    "SPDBatchNorm",
    "SPDDropout",
    "SPDHNet",
    "SPDNet",
    "Shrinkage",
    "TraceNorm",
    "Vech",
]
