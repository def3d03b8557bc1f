"""Sets that are stored as numbers, in NumPy and MATLAB files."""

from spdjax.data.arrays.layouts import Entries, read_set, read_sets
from spdjax.data.arrays.variables import read_variables

__all__ = ["Entries", "read_set", "read_sets", "read_variables"]
