"""Whole commands on a synthetic archive of 2 million windows, which takes 7 GB of disk."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import startup
from benchmarks.loading import write_clips
from spdjax import Archive, storage
from spdjax.archive import identity, plans, scanning
from spdjax.archive.listing import listing
from spdjax.archive.pages import Entry
from spdjax.sketches import Scanner
from spdjax.sketches.describing import ROUNDED
from spdjax.sketches.windows import HOP
from spdjax.threads import slices

WINDOWS, _SECONDS = 200, HOP * 0.5  # of each file, and between two windows
_RUNS = 3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_archive", description=__doc__)
    parser.add_argument("--files", type=int, default=10_000, help=f"of {WINDOWS} windows each")
    args = parser.parse_args()
    startup.compile_sources()
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), args.files)
        measure(Path(folder), args.files)


def build(folder: Path, files: int) -> None:
    """An index of one clip, and of `files` empty files that are given random codes.

    Another process makes it, since the commands would inherit this one's peak of memory.
    """
    call = f"_build(Path({str(folder)!r}), {files})"
    startup.python("-c", f"from benchmarks.large_archive import Path, _build; {call}")


def _build(folder: Path, files: int) -> None:
    clips = sorted(write_clips(folder / "clips", _RUNS + 1).rglob("*.mp4"))
    (folder / "videos").mkdir()
    for number in range(files):
        (folder / "videos" / f"{number}.mp4").touch()
    archive, rng = Archive(folder / "index"), np.random.default_rng(0)
    archive.add(clips[0])
    archive.remove(clips[0])
    with archive._file.writing() as catalogue:
        scanner = Scanner.fit(_random_windows(rng, 2), scanning.BITS)
        catalogue.head.scanner = catalogue.keep([storage.dumps(scanner)])
    found = listing([str(folder / "videos")], None)[0]
    for some in slices(files, 200):
        with archive._file.writing() as catalogue:
            entries = [
                plans.placed(Entry("", "", "", "", *identity.identify(e.source)), e, catalogue)
                for e in found[some]
            ]
            windows = _random_windows(rng, len(entries))
            short = rng.integers(256, size=(len(windows), scanner.bits // 8), dtype=np.uint8)
            catalogue.append(entries, np.full(len(entries), WINDOWS), windows, short[:, :0], short)
            catalogue.head.unlearned = 0
    archive.add(clips[0])


def measure(folder: Path, files: int) -> None:
    index, (known, *new) = folder / "index", sorted((folder / "clips").rglob("*.mp4"))
    hours = files * WINDOWS * _SECONDS / 3600
    print(f"Synthetic: {files * WINDOWS:,} windows in {files:,} files, or {hours:,.0f} hours.")
    print(f"The index takes {index.stat().st_size / hours / 1e6:.1f} MB an hour.")
    best = _command("search", index, known)[0]["results"][0]["matches"][0]  # this one compiles
    if (best["name"], best["copy"]) != (str(known), True):
        raise ValueError(f"{known} did not find itself")
    jobs: dict[str, list[tuple[object, ...]]] = {
        "`search` of a clip that was never read": [("search", index, clip) for clip in new],
        "`index --add` of such a clip": [("index", clip, "-o", index, "--add") for clip in new],
        "`update` with nothing changed": [("update", index)] * _RUNS,
    }
    print("| Command | Seconds | Peak memory, MB | Written, MB |\n|---|---:|---:|---:|")
    for title, commands in jobs.items():
        costs = [_command(*command)[1:] for command in commands]
        seconds, memory, written = map(statistics.median, zip(*costs, strict=True))
        print(f"| {title} | {seconds:.2f} | {memory:.0f} | {written:.1f} |", flush=True)


def _random_windows(rng: np.random.Generator, files: int) -> np.ndarray:
    words = rng.bit_generator.random_raw(files * WINDOWS * ROUNDED.itemsize // 8)
    windows = np.asarray(words).view(ROUNDED)
    windows["start"] = np.arange(len(windows)) % WINDOWS * _SECONDS
    windows["end"], windows["motion"] = windows["start"] + 2 * _SECONDS, 1
    windows["frames"] = 2 * HOP
    return windows


def _command(*arguments: object) -> tuple[Any, float, float, float]:
    """A command's JSON, its seconds, and its MB of memory and of writes. No tokens are cached."""
    line = [sys.executable, "-m", "spdjax", *map(str, arguments), "--json"]
    with tempfile.TemporaryDirectory() as cache:
        environment, start = os.environ | {"SPDJAX_CACHE": cache}, time.perf_counter()
        with subprocess.Popen(line, stdout=subprocess.PIPE, env=environment) as process:
            record = json.load(process.stdout)  # type: ignore[arg-type]
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
    return record, seconds, usage.ru_maxrss * 1024 / 1e6, usage.ru_oublock * 512 / 1e6


if __name__ == "__main__":
    main()
