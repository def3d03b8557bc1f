"""The first stage of loading: which sets some paths hold, and what their labels are."""

from spdjax.data.finding.folders import EMPTY, find_sets
from spdjax.data.finding.layouts import AmbiguousLabels, label_sets
from spdjax.data.finding.paths import find, list_sets, summarised
from spdjax.data.sources import is_data

__all__ = [
    "EMPTY",
    "AmbiguousLabels",
    "find",
    "find_sets",
    "is_data",
    "label_sets",
    "list_sets",
    "summarised",
]
