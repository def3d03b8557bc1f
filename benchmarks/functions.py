"""The other functions of `linalg` and `geometry`, at sizes that nothing was tuned to."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from pyriemann.geometry import base, covariance, distance, geodesic, mean, tangentspace

from benchmarks.geometry import PEER_NAMES, peers
from benchmarks.sets import spd
from benchmarks.timing import Options, Row, compare, near
from spdjax import geometry, linalg


def rows(options: Options) -> Iterator[Row]:
    x, (a, b) = spd(129, 29), spd(2, 29, seed=1)
    yield _row("sqrtm", linalg.sqrtm, base.sqrtm, x)
    yield _row("tangent_features", geometry.tangent_features, tangentspace.tangent_space, x, a)
    if options.quick:
        return
    for count, d in [(1, 3), (4097, 3), (1, 301), (17, 301)]:
        yield _row("logm", linalg.logm, base.logm, spd(count, d))
        pair = spd(count, d), spd(count, d, seed=1)
        yield _row("distance", geometry.distance, distance.distance_riemann, *pair)
    frames = np.random.default_rng(0).standard_normal((129, 77, 29), np.float32) * x[0].diagonal()
    for ours, theirs in [("ledoit-wolf", "lwf"), ("oas", "oas")]:
        yield _row(
            f"covariance, {ours}",
            lambda f, kind=ours: linalg.covariance(f, ridge=0, shrinkage=kind) * (76 / 77),
            lambda f, kind=theirs: covariance.covariances(f.mT, kind),
            frames,
        )
    for metric, name in PEER_NAMES.items():
        for function, peer, arguments in _calls(metric, name, x, a, b):
            work = f"{function.__name__}, {metric}"
            yield _row(work, partial(function, metric=metric), peer, *arguments)


def _calls(metric: str, name: str, x: Any, a: Any, b: Any) -> Iterator[tuple[Any, Any, tuple]]:
    """Our function, the peer's, and their arguments, for what the `geometry` suite leaves out."""
    if metric != "airm":  # the peer's default tolerances are out of single precision's reach
        tolerance = {"wasserstein": {"tol": 1e-3}}.get(metric, {})
        yield geometry.mean, partial(mean.gmean, metric=name, **tolerance), (x,)
    if metric in ("logcholesky", "wasserstein"):
        yield geometry.pairwise, partial(distance.pairwise_distance, metric=name), (x[:65],)
    if metric == "stein":
        return
    yield geometry.geodesic, partial(geodesic.geodesic, metric=name), (x, x[::-1].copy(), 0.3)
    yield geometry.log_map, partial(getattr(tangentspace, f"log_map_{name}"), C12=True), (x, a)
    yield geometry.exp_map, partial(getattr(tangentspace, f"exp_map_{name}"), Cm12=True), (x / 9, a)
    if metric != "wasserstein":  # which the peer lacks
        yield geometry.transport, partial(tangentspace.transport, metric=name), (x, a, b)


def _row(work: str, ours: Callable[..., Any], peer: Callable[..., Any], *arguments: Any) -> Row:
    return compare(
        f"{work}, {' × '.join(map(str, arguments[0].shape))}: synthetic",
        lambda: np.asarray(ours(*arguments)),
        peers(partial(peer, *arguments)),
        near,
    )
