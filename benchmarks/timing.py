"""How every benchmark is timed. A suite is a module with `rows(options) -> Iterator[Row]`."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np


@dataclass(frozen=True)
class Options:
    quick: bool  # fewer and smaller rows
    data: Path | None  # holds the real sets; without it, rows run on synthetic data and say so


@dataclass(frozen=True)
class Row:
    work: str
    seconds: float
    first_seconds: float  # the first call, which compiles
    peer: str
    peer_seconds: float
    note: str = ""


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds until the result of `call` is ready, and that result."""
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def measure(call: Callable[[], Any], budget: float = 0.5) -> tuple[float, float, Any]:
    """The median seconds of warm calls over about `budget`, the first call's, and its result."""
    time.sleep(0.2)  # lets the other side's threads stop spinning
    first, result = timed(call)
    times = [timed(call)[0]]
    while sum(times) < budget or (len(times) < 3 and sum(times) < 6 * budget):
        times.append(timed(call)[0])
    return statistics.median(times), first, result


def compare(
    work: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    agree: Callable[[Any, Any], str | None],
) -> Row:
    """Time `ours` beside the fastest of `peers`.

    `agree(our_result, peer_result)` raises unless both did the same work, and may return a note.
    """
    seconds, first, result = measure(ours)
    rivals = {name: measure(call) for name, call in peers.items()}
    best = min(rivals, key=lambda name: rivals[name][0])
    peer_seconds, _, peer_result = rivals[best]
    return Row(work, seconds, first, best, peer_seconds, agree(result, peer_result) or "")


def near(ours: Any, theirs: Any) -> str:
    """An `agree` for arrays that should be equal but for rounding."""
    difference = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    if not difference < 1e-2:
        raise ValueError(f"the results differ by {difference:.1e}")
    return f"results differ by {difference:.0e}"
