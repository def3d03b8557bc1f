"""Exact nearest-neighbour search over packed codes."""

from spdjax.search.index import Index, load
from spdjax.search.scan import top_k

__all__ = ["Index", "load", "top_k"]
