"""Time and memory of each main path on synthetic data, at a usual size and at ten times that.

Each size runs in a process of its own, on Linux. The time is the median of warm calls. The memory
is the peak over all calls beyond what the process held before them, so it includes compiling.
"""

import argparse
import json
import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import spdjax
from benchmarks import large_archive
from benchmarks.loading import write_clips
from benchmarks.sets import synthetic
from benchmarks.startup import python
from benchmarks.timing import measure
from spdjax import data, encoders, geometry, linalg, metrics
from spdjax.data.patch_sets import PatchSet
from spdjax.estimators import MDM, TangentSpace
from spdjax.features import Moments

Call = Callable[[], Any]

FACTOR = 10


def _load(sets: int, frames: int) -> Call:
    return partial(data.load, write_clips(Path(tempfile.mkdtemp()), sets, frames, 96, 128))


def _fit(sets: int, frames: int, **settings: Any) -> Call:
    return partial(spdjax.fit, synthetic(sets, frames, 400, 8), **settings)


def _encode(sets: int, frames: int) -> Call:
    model = Path(tempfile.gettempdir(), "model")  # fitted once, for all sizes
    if not model.exists():
        python("-c", f"from benchmarks.growth import _fit; _fit(64, 40)().save({str(model)!r})")
    return partial(spdjax.load(model, spdjax.SetHasher).encode, synthetic(sets, frames, 400, 8))


def _fit_patches(sets: int) -> Call:
    """Each set pools random tokens, which its class scales in its own way."""
    rng, labels = np.random.default_rng(0), np.arange(sets) % 8
    scales = rng.uniform(0.5, 2, (8, 384)).astype(np.float32)
    tokens = (rng.standard_normal((4, 12, 384), np.float32) * scales[label] for label in labels)
    pooled = (PatchSet.of(Moments.of(each, np.ones(12, np.float32)), each[0, 0]) for each in tokens)
    return partial(spdjax.fit, data.PatchSets.joined(pooled, sets, 384), labels)


def _index_videos(clips: int, frames: int) -> Call:
    os.environ["SPDJAX_CACHE_GB"] = "0"  # so that each call runs the network
    folder = write_clips(Path(tempfile.mkdtemp()), clips, frames, 240, 320)
    return lambda: spdjax.Archive(folder.with_suffix(".index"), replace=True).add(folder)


def _in_archive(
    windows: int, work: Callable[[spdjax.Archive, Path], Any], frames: int = 50
) -> Call:
    folder = Path(tempfile.mkdtemp())
    large_archive.build(folder, windows // large_archive.WINDOWS)
    query = write_clips(folder / "query", 1, frames, 240, 320)
    return partial(work, spdjax.Archive(folder / "index"), query)


def _estimate(matrices: int, kind: type) -> Call:
    sets = synthetic(matrices, 100, 22, 4)
    return partial(kind().fit_transform, np.float64(data.covariances(sets)), sets.labels)


def _sqrtm(matrices: int) -> Call:
    return partial(linalg.sqrtm, data.covariances(synthetic(matrices, 500, 384, 8)))


def _codes(count: int) -> np.ndarray:
    return np.random.default_rng(count).integers(0, 256, (count, 8), np.uint8)


def _add(codes: int) -> Call:
    parts = np.split(_codes(codes), codes // 1000)
    return lambda: [*map(spdjax.Index().add, parts)]


def _search(codes: int) -> Call:
    return partial(spdjax.Index.from_codes(_codes(codes)).search, _codes(256))


def _map(codes: int) -> Call:
    distances = spdjax.Index.from_codes(_codes(codes)).distances(_codes(1000))
    labels = np.arange(1000) % 8, np.arange(codes) % 8
    return partial(metrics.mean_average_precision, distances, *labels)


def _fit_pq(vectors: int) -> Call:
    return partial(encoders.PQ.fit, jax.random.key(0), synthetic(vectors, 1, 128, 8).frames, 64)


def _encode_pq(vectors: int) -> Call:
    return partial(_fit_pq(1000)().encode, synthetic(vectors, 1, 128, 8).frames)


def _mean(matrices: int) -> Call:
    return partial(geometry.mean, data.covariances(synthetic(matrices, 100, 32, 8)))


def _pairwise(matrices: int) -> Call:
    x = data.covariances(synthetic(matrices, 100, 32, 8))
    return partial(geometry.pairwise, x, x[:100])


_CLIPS = {"sets": 150, "frames": 40}

# For each path: the function that prepares its call, and the usual sizes, which grow one at a time.
JOBS: dict[str, tuple[Callable[..., Call], dict[str, int]]] = {
    "`data.load` of videos": (_load, {"sets": 50, "frames": 40}),
    "`fit`, kernel machine, 400 features": (_fit, _CLIPS),
    "`fit`, kernel machine, 400 features, past its 4,096 anchors": (
        partial(_fit, frames=10),
        {"sets": 1500},
    ),
    "`fit`, paper's recipe, 400 features": (partial(_fit, recipe="paper", epochs=3), _CLIPS),
    "`encode`, 400 features": (_encode, _CLIPS),
    "`fit`, kernel machine, patch tokens": (_fit_patches, {"sets": 300}),
    "`Archive.add` of 320×240 videos": (_index_videos, {"clips": 6, "frames": 100}),
    "`Archive.search` of a clip whose tokens are cached": (
        partial(_in_archive, work=spdjax.Archive.search),
        {"windows": 20_000, "frames": 150},
    ),
    "`Archive.duplicates`": (
        partial(_in_archive, work=lambda archive, _: archive.duplicates()),
        {"windows": 20_000},
    ),
    "`Index.add`, 1,000 at a time": (_add, {"codes": 10**6}),
    "`Index.search`, 256 queries": (_search, {"codes": 10**6}),
    "mAP, 1,000 queries": (_map, {"codes": 10**4}),
    "`PQ.fit`, 128 wide": (_fit_pq, {"vectors": 20_000}),
    "`PQ.encode`, 128 wide": (_encode_pq, {"vectors": 50_000}),
    "`geometry.mean`, 32×32": (_mean, {"matrices": 500}),
    "`geometry.pairwise` to 100, 32×32": (_pairwise, {"matrices": 300}),
    "`linalg.sqrtm`, 384×384": (_sqrtm, {"matrices": 16}),
    "`MDM.fit_transform`, 22×22": (partial(_estimate, kind=MDM), {"matrices": 300}),
    "`TangentSpace.fit_transform`, 22×22": (
        partial(_estimate, kind=TangentSpace),
        {"matrices": 300},
    ),
}


def _in_new_process(work: str, sizes: dict[str, int], scratch: str) -> list[float]:
    """Seconds and megabytes."""
    program = f"from benchmarks.growth import _measure; _measure({work!r}, {sizes})"
    return json.loads(python("-c", program, TMPDIR=scratch))


def _measure(work: str, sizes: dict[str, int]) -> None:
    call = JOBS[work][0](**sizes)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
    before = _peak()
    print(json.dumps([measure(call, budget=0.2)[0], _peak() - before]))


def _peak() -> float:
    """In MB."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="only the rows that hold this word")
    word = parser.parse_args().word
    print(f"| Work, on synthetic data | Grows {FACTOR}× from | Seconds | Growth | MB | Growth |")
    print("|---|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        for work in (work for work in JOBS if word in work):
            usual = JOBS[work][1]
            seconds, memory = _in_new_process(work, usual, scratch)
            for axis, size in usual.items():
                longer, more = _in_new_process(work, usual | {axis: FACTOR * size}, scratch)
                print(
                    f"| {work} | {size:,} {axis} | {seconds:.3g} → {longer:.3g} | "
                    f"{longer / seconds:.1f}× | {memory:.0f} → {more:.0f} | "
                    f"{more / max(memory, 1):.1f}× |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
