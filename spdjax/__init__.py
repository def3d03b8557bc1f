"""Classify and search image sets with hashing networks on the SPD manifold.

Each part is imported when it is first used, so a program waits only for what it needs.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from spdjax import forks as forks  # it must see every fork from here on

if TYPE_CHECKING:
    from spdjax import (
        baselines,
        codes,
        data,
        encoders,
        features,
        geometry,
        linalg,
        losses,
        metrics,
        nn,
        optim,
    )
    from spdjax.archive import Archive
    from spdjax.search import Index
    from spdjax.storage import load
    from spdjax.train import SetHasher, fit

__all__ = [
    "Archive",
    "Index",
    "SetHasher",
    "baselines",
    "codes",
    "data",
    "encoders",
    "features",
    "fit",
    "geometry",
    "linalg",
    "load",
    "losses",
    "metrics",
    "nn",
    "optim",
]

_HOMES = {
    "Archive": "archive",
    "Index": "search",
    "load": "storage",
    "SetHasher": "train",
    "fit": "train",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"spdjax.{_HOMES[name]}"), name)
    if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"spdjax.{name}"):
        return importlib.import_module(f"spdjax.{name}")
    raise AttributeError(f"module 'spdjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
