"""Layers and networks on the SPD manifold, in Flax Linen."""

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
    "SPDDropout",
    "SPDHNet",
    "SPDNet",
    "Shrinkage",
    "TraceNorm",
    "Vech",
]
