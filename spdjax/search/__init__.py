"""Exact nearest-neighbour search over packed codes."""

from spdjax.search.index import Index
from spdjax.search.scan import top_k
from spdjax.storage import load

__all__ = ["Index", "load", "top_k"]
