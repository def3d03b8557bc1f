"""Loading, and whole commands, beside plain scripts that do the same on the same libraries."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from benchmarks.timing import Options, Row, compare
from spdjax import data

_LIBRARY_SCRIPT = """
import json, sys, spdjax
index = spdjax.load(sys.argv[2])
query = spdjax.data.load(sys.argv[3], index.encoder.preprocessing)
found = index.search(query, 10)[1][0] if sys.argv[1] == "search" else index.encoder.predict(query)
print(json.dumps(found.tolist()))
"""


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        count = 4 if options.quick else 12
        _write_clips(work / "clips", count)
        _write_photos(work / "photos", count)
        folders = {"synthetic 640×360 MP4 clips": work / "clips"}
        folders["synthetic 1920×1080 JPEG photos"] = work / "photos"
        if options.data:
            folders["ETH-80, 64×64 JPEG"] = options.data / "eth80"
            folders["MP4 and MKV videos"] = options.data / "videos"
        for name, folder in folders.items():
            yield _loading(name, folder)
        if not options.quick:
            yield from _commands(work)


def _loading(name: str, folder: Path) -> Row:
    paths = [Path(path) for path in np.asarray(data.load(folder).names)]

    def agree(ours: np.ndarray, theirs: np.ndarray) -> str:
        np.testing.assert_allclose(np.sort(ours.mean((1, 2))), np.sort(theirs.mean((1, 2))), atol=2)
        return f"{len(ours):,} frames"

    peers = {"a plain OpenCV loop": lambda: _plain_load(paths, _with_opencv)}
    if paths[0].is_dir():
        peers["a plain Pillow loop"] = lambda: _plain_load(paths, _with_pillow)
    return compare(f"data.load: {name}", lambda: data.load(folder).frames, peers, agree)  # type: ignore[union-attr]


def _plain_load(paths: list[Path], read: Callable[[Path], np.ndarray]) -> np.ndarray:
    frames: list[np.ndarray] = []
    for path in paths:
        frames += map(read, path.glob("*.jpg")) if path.is_dir() else _video_frames(path)
    return np.stack(frames)


def _with_opencv(path: Path) -> np.ndarray:
    return _reduced(cv2.imread(path, cv2.IMREAD_GRAYSCALE))


def _with_pillow(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("L").resize((20, 20), Image.Resampling.BOX))


def _video_frames(path: Path) -> Iterator[np.ndarray]:
    capture = cv2.VideoCapture(path)
    while (frame := capture.read()[1]) is not None:
        yield _reduced(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))


def _reduced(picture: Any) -> np.ndarray:
    return cv2.resize(picture, (20, 20), interpolation=cv2.INTER_AREA)


def _commands(work: Path) -> Iterator[Row]:
    """The first call of each command starts from an empty compilation cache."""

    def python(*arguments: object, cache: str | None = None) -> Any:
        setting = {"JAX_COMPILATION_CACHE_DIR": str(work / "compiled" / cache) if cache else ""}
        line = [sys.executable, *map(str, arguments)]
        return json.loads(subprocess.check_output(line, env=os.environ | setting))

    def command(*arguments: object) -> Any:
        return python("-m", "spdjax", *arguments, "--json", cache=str(arguments[0]))

    def agree(ours: Any, theirs: list[str]) -> None:
        (result,) = ours["results"]
        found = [m["name"] for m in result["matches"]] if "matches" in result else [result["label"]]
        np.testing.assert_array_equal(found, theirs)

    index, query = work / "index", next(work.glob("clips/*/*.mp4"))
    command("train", work / "clips", "-o", work / "model", "--epochs", 2)
    command("index", work / "model", work / "clips", "-o", index)
    for name in ("search", "classify"):
        script = partial(python, "-c", _LIBRARY_SCRIPT, name, index, query)
        yield compare(
            f"spdjax {name} of a synthetic clip, as a whole process",
            partial(command, name, index, query),
            {"a script of the same library calls, with no compilation cache": script},
            agree,
        )


def _scene(count: int, height: int, width: int, seed: int) -> Iterator[np.ndarray]:
    """Frames that pan over a smooth random texture."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 16, width // 16, 3), np.uint8)
    texture = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return (np.roll(texture, 3 * step, seed % 2) for step in range(count))


def _write_clips(folder: Path, count: int) -> None:
    for number in range(count):
        path = folder / f"class{number % 2}" / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 25, (640, 360))
        for frame in _scene(50, 360, 640, number):
            video.write(frame)
        video.release()


def _write_photos(folder: Path, count: int) -> None:
    for number in range(count):
        (folder / str(number)).mkdir(parents=True)
        for place, frame in enumerate(_scene(5, 1080, 1920, number)):
            cv2.imwrite(folder / str(number) / f"{place}.jpg", frame)
