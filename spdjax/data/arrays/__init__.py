"""Sets that are stored as numbers, in NumPy and MATLAB files."""

from spdjax.data.arrays.layouts import read_set, read_sets

__all__ = ["read_set", "read_sets"]
