"""Classify and search image sets with hashing networks on the SPD manifold."""

from spdjax import codes, data, encoders, geometry, linalg, losses, metrics, nn, optim
from spdjax.search import Index, load
from spdjax.train import SetHasher, fit

__all__ = [
    "Index",
    "SetHasher",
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
