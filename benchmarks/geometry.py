"""SPD geometry beside pyRiemann, with NumPy arrays of one precision in and out on both sides."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np
from pyriemann.geometry.base import logm
from pyriemann.geometry.distance import pairwise_distance
from pyriemann.geometry.mean import mean_riemann
from pyriemann.geometry.tangentspace import upper
from threadpoolctl import ThreadpoolController

from benchmarks.timing import Options, Row, compare, near
from spdjax import data, geometry

PEER_NAMES = {
    "airm": "riemann",
    "logeuclid": "logeuclid",
    "logcholesky": "logchol",
    "wasserstein": "wasserstein",
    "stein": "logdet",
}


def rows(options: Options) -> Iterator[Row]:
    for path, width in [("eeg/MotorImagery.mat", 22), ("fpha", 63)]:
        source, matrices = _matrices(options, path, width)
        for dtype in [np.float32] if options.quick else [np.float32, np.float64]:
            x = matrices.astype(dtype)
            name = f"{width}×{width} {x.dtype}, {source}"
            few = x[: 200 if width == 22 else 100]
            with jax.enable_x64(dtype == np.float64):
                measured = [_mean(few, name)]
                if not options.quick or width == 22:
                    measured += [_pairwise(few, metric, name) for metric in ("airm", "stein")]
                    measured.append(_pairwise(x, "logeuclid", name))
            yield from measured
    yield _log_features(options)


def _matrices(options: Options, path: str, width: int) -> tuple[str, np.ndarray]:
    if options.data is None:
        rng = np.random.default_rng(0)
        frames = rng.normal(size=(600, 2 * width, width)) * rng.lognormal(0, 0.5, (600, 1, width))
        return "synthetic", frames.mT @ frames / width
    x = data.covariances(data.load(options.data / path))
    x = x[x.any((1, 2))]  # one of FPHA's matrices is zero
    return path.partition("/")[0].upper(), x / np.trace(x.mean(0))


def peers(call: Callable[[], np.ndarray]) -> dict[str, Callable[[], np.ndarray]]:
    """The peer with BLAS's threads and without, which is often faster on small matrices."""
    single = ThreadpoolController().wrap(limits=1)(call)
    return {"pyRiemann": call, "pyRiemann, one BLAS thread": single}


def _mean(x: np.ndarray, name: str) -> Row:
    # Its default tolerance is out of single precision's reach, and would only waste its time.
    peer = partial(mean_riemann, x, tol=1e-3 if x.dtype == np.float32 else 1e-8)
    work = f"Affine-invariant mean of {len(x)}, {name}"
    return compare(work, lambda: np.asarray(geometry.mean(x)), peers(peer), near)


def _pairwise(x: np.ndarray, metric: str, name: str) -> Row:
    exact = pairwise_distance(x[:16].astype(np.float64), metric=PEER_NAMES[metric])

    def agree(ours: np.ndarray, theirs: np.ndarray) -> str:
        errors = [np.abs(table[:16, :16] - exact).max() / exact.max() for table in (ours, theirs)]
        near(ours[:16, :16], exact)  # the peer's own single precision can be far off
        return "largest error {:.0e}, the peer's {:.0e}".format(*errors)

    return compare(
        f"Pairwise {metric} distances of {len(x)}, {name}",
        lambda: np.asarray(geometry.pairwise(x, metric=metric)),
        peers(partial(pairwise_distance, x, metric=PEER_NAMES[metric])),
        agree,
    )


def _log_features(options: Options) -> Row:
    count = 32 if options.quick else 128
    sets: data.Sets
    if options.data is None:
        frames = np.random.default_rng(0).integers(0, 256, (count, 41, 20, 20), np.uint8)
        source, sets = "synthetic", data.ImageSets.from_arrays(frames)
    else:
        source, sets = "hockey", data.load(options.data / "hockey").take(slice(count))

    def peer() -> np.ndarray:
        clips = (sets[i].reshape(-1, 400) / np.float32(255) for i in range(count))
        pooled = np.array([np.cov(clip.T, dtype=np.float32) for clip in clips])
        ridges = 1e-3 * np.trace(pooled, axis1=1, axis2=2)[:, None, None]
        return upper(logm(pooled + ridges * np.eye(400, dtype=np.float32)))

    work = f"Log-covariance features of {count} {source} clips from frames"
    return compare(work, partial(data.log_covariances, sets), peers(peer), near)
