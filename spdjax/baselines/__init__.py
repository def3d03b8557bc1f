"""The classic SPD methods that hashing networks are compared with. Each is made by its `fit`."""

from spdjax.baselines.base import Baseline, squared_distances
from spdjax.baselines.cdl import CDL
from spdjax.baselines.rmml import RMML
from spdjax.baselines.spdml import SPDML

__all__ = ["CDL", "RMML", "SPDML", "Baseline", "squared_distances"]
