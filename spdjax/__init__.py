"""Classify and search image sets with hashing networks on the SPD manifold."""

import importlib
from types import ModuleType

from spdjax import baselines, codes, data, encoders, geometry, linalg, losses, metrics, nn, optim
from spdjax.search import Index, load
from spdjax.train import SetHasher, fit

__all__ = [
    "Index",
    "SetHasher",
    "baselines",
    "codes",
    "data",
    "encoders",
    "fit",
    "geometry",
    "linalg",
    "load",
    "losses",
    "metrics",
    "nn",
    "optim",
]


def __getattr__(name: str) -> ModuleType:
    if name == "estimators":  # imported on demand, since scikit-learn is slow to load
        return importlib.import_module("spdjax.estimators")
    raise AttributeError(f"module 'spdjax' has no attribute {name!r}")
