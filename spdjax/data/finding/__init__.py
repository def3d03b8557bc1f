"""The first stage of loading: which sets some paths hold, and what their labels are."""

from spdjax.data.finding.folders import EMPTY, find_sets
from spdjax.data.finding.layouts import AmbiguousLabels, label_sets
from spdjax.data.finding.paths import Found, find, is_data, list_sets, summarised

__all__ = [
    "EMPTY",
    "AmbiguousLabels",
    "Found",
    "find",
    "find_sets",
    "is_data",
    "label_sets",
    "list_sets",
    "summarised",
]
