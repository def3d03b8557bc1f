"""Distances, means and maps of SPD matrices. All are batched, and differentiable in both modes."""

from spdjax.geometry.functions import (
    METRICS,
    distance,
    exp_map,
    geodesic,
    log_map,
    mean,
    pairwise,
    tangent_features,
    transport,
)

__all__ = [
    "METRICS",
    "distance",
    "exp_map",
    "geodesic",
    "log_map",
    "mean",
    "pairwise",
    "tangent_features",
    "transport",
]
