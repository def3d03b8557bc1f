"""The queries of the archive's experiment, each with its right answer. The choice is seeded."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments import edits

_REELS, _REEL_CLIPS, _EXCERPT_SECONDS = 5, 16, 3


class Case(NamedTuple):
    query: Path
    original: Path
    start: float = 0.0  # of an excerpt, in its original


def source(clip: str | Path) -> str:
    """The video that a clip of UCF-101 was cut from: v_Class_g08 for v_Class_g08_c01.mp4."""
    return Path(clip).stem.rpartition("_")[0]


def one_of_each_source(clips: list[Path]) -> list[Path]:
    shuffled = np.random.default_rng(0).permutation(np.array(clips, object))
    return sorted({source(clip): clip for clip in shuffled}.values())


def copies(clips: list[Path], count: int, folder: Path) -> dict[str, list[Case]]:
    """For each kind of edit, copies of `count` clips that come from different sources."""
    rng, originals = np.random.default_rng(1), np.array(one_of_each_source(clips), object)
    return {
        kind: [
            Case(edits.copy(clip, kind, folder / kind / clip.name), clip)
            for clip in rng.permutation(originals)[:count]
        ]
        for kind in edits.EDITS
    }


def stills(clips: list[Path], count: int, folder: Path) -> list[Case]:
    rng, cases = np.random.default_rng(2), []
    for clip in rng.permutation(np.array(clips, object))[:count]:
        time = rng.uniform(0, 0.95 * edits.duration(clip))
        cases.append(Case(edits.still(clip, time, folder / "stills" / f"{clip.stem}.jpg"), clip))
    return cases


def excerpts(clips: list[Path], count: int, folder: Path) -> list[Case]:
    """Excerpts from any place in reels of shuffled clips, so many of them span a cut."""
    rng, cases = np.random.default_rng(3), []
    chosen = rng.permutation(np.array(clips, object))[: _REELS * _REEL_CLIPS]
    parts = enumerate(np.array_split(chosen, _REELS))
    reels = [edits.reel(list(part), folder / "reels" / f"{n}.mp4") for n, part in parts]
    for number in range(count):
        reel, path = reels[number % _REELS], folder / "excerpts" / f"{number}.mp4"
        start = rng.uniform(0, edits.duration(reel) - _EXCERPT_SECONDS)
        cases.append(Case(edits.excerpt(reel, start, _EXCERPT_SECONDS, path), reel, start))
    return cases
