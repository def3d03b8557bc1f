"""The baselines' costly steps at AFEW's width, beside their literal formulas."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from pyriemann.geometry.base import logm
from pyriemann.geometry.distance import pairwise_distance

from benchmarks.timing import Options, Row, compare
from experiments.experiment import Shape, synthesise
from spdjax import baselines, data, linalg
from spdjax.baselines import neighbours, spectra


def rows(options: Options) -> Iterator[Row]:
    count = 8 if options.quick else 16
    if options.data is None:
        source, sets = "synthetic", synthesise(Shape(count, 0, 2, 400, 40))
    else:
        clips = data.load(options.data / "hockey")
        source, sets = "hockey", clips.take(np.linspace(0, len(clips) - 1, count, dtype=int))
    yield _rmml(sets, source)
    for metric, peer_name in [("airm", "riemann"), ("stein", "logdet")]:
        yield _graph(sets, source, metric, peer_name)


def _agree(ours: np.ndarray, theirs: np.ndarray) -> None:
    np.testing.assert_allclose(ours, theirs, atol=1e-2 * theirs.max())


def _rmml(sets: data.Sets, source: str) -> Row:
    model = baselines.RMML.fit(sets, t=0.5)
    logs, metric = logm(data.covariances(sets)), model.basis * model.scales @ model.basis.T

    def literal() -> np.ndarray:
        return np.array([[np.vdot(metric @ (a - b), a - b) for b in logs] for a in logs])

    ours = partial(baselines.squared_distances, model.gallery, model.gallery)
    work = f"RMML's {len(sets)} × {len(sets)} distances, 400×400, {source}"
    return compare(work, ours, {"NumPy, pair by pair": literal}, _agree)


def _graph(sets: data.Sets, source: str, metric: str, peer_name: str) -> Row:
    x, pairs = data.covariances(sets), np.triu_indices(len(sets), 1)

    @linalg.lapack.single_threaded()
    def ours() -> np.ndarray:
        return neighbours.measurer(spectra.decompose(sets), metric)(*pairs)

    return compare(
        f"SPDML's {len(pairs[0])} {metric} distances, 400×400, {source}",
        ours,
        {"pyRiemann": lambda: pairwise_distance(x, metric=peer_name, squared=True)[pairs]},
        _agree,
    )
