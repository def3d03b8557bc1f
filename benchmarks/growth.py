"""Time and memory of each main path on synthetic data, at a usual size and at ten times that.

Each size runs in a process of its own, on Linux. The time is the median of warm calls. The memory
is the peak over all calls beyond what the process held before them, so it includes compiling.
"""

import argparse
import json
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import spdjax
from benchmarks.loading import write_clips
from benchmarks.sets import synthetic
from benchmarks.startup import python
from benchmarks.timing import measure
from spdjax import data, encoders, geometry, metrics

Call = Callable[[], Any]

FACTOR = 10


def _load(clips: int, frames: int) -> Call:
    folder = tempfile.TemporaryDirectory()  # lives as long as the call
    write_clips(Path(folder.name), clips, frames, 96, 128)
    return lambda: data.load(folder.name)


def _fit(sets: int, frames: int, **settings: Any) -> Call:
    return partial(spdjax.fit, synthetic(sets, frames, 400, 8), **settings)


def _encode(sets: int, frames: int) -> Call:
    return partial(_fit(64, 40)().encode, synthetic(sets, frames, 400, 8))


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


_paper = partial(_fit, recipe="paper", epochs=3)

# What is run; then what grows, its usual size, and the function from a size to the call.
JOBS: dict[str, tuple[str, int, Callable[[int], Call]]] = {
    "`data.load`, videos of 40 frames": ("sets", 50, partial(_load, frames=40)),
    "`data.load`, 50 videos": ("frames a set", 40, partial(_load, 50)),
    "`fit`, default recipe, 40 frames × 400": ("sets", 200, partial(_fit, frames=40)),
    "`fit`, default recipe, 100 sets × 400": ("frames a set", 40, partial(_fit, 100)),
    "`fit`, paper's recipe, 40 frames × 400": ("sets", 200, partial(_paper, frames=40)),
    "`fit`, paper's recipe, 100 sets × 400": ("frames a set", 40, partial(_paper, 100)),
    "`encode`, 40 frames × 400": ("sets", 200, partial(_encode, frames=40)),
    "`encode`, 100 sets × 400": ("frames a set", 40, partial(_encode, 100)),
    "`Index.add`, 1,000 at a time": ("codes", 10**6, _add),
    "`Index.search`, 256 queries": ("codes", 10**6, _search),
    "mAP, 1,000 queries": ("codes", 10**4, _map),
    "`PQ.fit`, 128 wide": ("vectors", 20_000, _fit_pq),
    "`PQ.encode`, 128 wide": ("vectors", 10**5, _encode_pq),
    "`geometry.mean`, 32×32": ("matrices", 500, _mean),
    "`geometry.pairwise` to 100, 32×32": ("matrices", 500, _pairwise),
}


def _measure(work: str, size: int) -> None:
    call = JOBS[work][2](size)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
    before = _peak()
    print(json.dumps([measure(call)[0], _peak() - before]))


def _peak() -> float:
    """In MB."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="only the rows that hold this word")
    word = parser.parse_args().word
    print(f"| Work, on synthetic data | Grows {FACTOR}× from | Seconds | Growth | MB | Growth |")
    print("|---|---|---:|---:|---:|---:|")
    for work, (axis, usual, _) in JOBS.items():
        if word in work:
            program = f"from benchmarks.growth import _measure; _measure({work!r}, %d)"
            runs = [json.loads(python("-c", program % size)) for size in (usual, FACTOR * usual)]
            (seconds, memory), (more_seconds, more_memory) = runs
            print(
                f"| {work} | {usual:,} {axis} | {seconds:.3g} → {more_seconds:.3g} | "
                f"{more_seconds / seconds:.1f}× | {memory:.0f} → {more_memory:.0f} | "
                f"{more_memory / max(memory, 1):.1f}× |",
                flush=True,
            )


if __name__ == "__main__":
    main()
