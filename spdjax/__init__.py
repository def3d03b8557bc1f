"""Classify and search image sets with hashing networks on the SPD manifold."""

from spdjax.search import Index, load

__all__ = ["Index", "load"]
