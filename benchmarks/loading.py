"""Reading files, beside plain loops over the same libraries."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import scipy.io
from PIL import Image

from benchmarks.sets import synthetic
from benchmarks.timing import Options, Row, compare
from spdjax import data

Reader = Callable[[Path], np.ndarray]


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        work, count = Path(scratch), 4 if options.quick else 12
        yield _media("synthetic 640×360 MP4 clips", write_clips(work / "clips", count))
        yield _media("synthetic 1920×1080 JPEG photos", _write_photos(work / "photos", count))
        if options.data:
            yield _media("ETH-80, 64×64 JPEG", options.data / "eth80")
            yield _media("MP4 and MKV videos, mostly one long one", options.data / "videos")
        yield from _array_files(work, count, options)


def _media(name: str, folder: Path) -> Row:
    paths = [Path(path) for path in np.asarray(data.load(folder).names)]

    def agree(ours: data.ImageSets, theirs: np.ndarray) -> str:
        means = [np.sort(frames.mean((1, 2))) for frames in (ours.frames, theirs)]
        np.testing.assert_allclose(means[0], means[1], atol=2)
        return f"{len(theirs):,} frames"

    peers = {"a plain OpenCV loop": partial(_plain_load, paths, _with_opencv)}
    if paths[0].is_dir():
        peers["a plain Pillow loop"] = partial(_plain_load, paths, _with_pillow)
    return compare(f"`data.load`: {name}", partial(data.load, folder), peers, agree)


def _plain_load(paths: list[Path], read: Reader) -> np.ndarray:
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


def _array_files(work: Path, count: int, options: Options) -> Iterator[Row]:
    for folder in ("npy", "mat"):
        (work / folder).mkdir()
    for row, frames in enumerate(synthetic(100 * count, 40, 128, 2)):
        np.save(work / "npy" / f"{row}.npy", frames)
    matrix = data.covariances(synthetic(1, 40, 400, 1))[0].astype(float)
    scipy.io.savemat(work / "matrix.mat", {"Y1": matrix}, do_compression=True)
    for row in range(8 * count):  # copies, since compressing is slow
        shutil.copy(work / "matrix.mat", work / "mat" / f"{row}.mat")
    yield _arrays("synthetic .npy files of 40 × 128", work / "npy", "np.load", np.load)
    yield _arrays("synthetic .mat files of 400×400", work / "mat", "loadmat", _variable("Y1"))
    if options.data:
        yield _arrays(
            ".mat files of 63×63, FPHA", options.data / "fpha", "loadmat", _variable("temp_2")
        )
        clips = options.data / "hockey" / "hockey_20x20.npz"
        yield _arrays(
            "compressed .npz file, hockey", clips, "np.load", lambda f: np.load(f)["frames"]
        )


def _variable(name: str) -> Reader:
    return lambda path: scipy.io.loadmat(path)[name]


def _arrays(name: str, path: Path, peer: str, read: Reader) -> Row:
    files = [*map(Path, np.asarray(data.load(path).names))] if path.is_dir() else [path]

    def agree(ours: data.Sets, theirs: np.ndarray) -> str:
        np.testing.assert_allclose(np.concatenate(list(ours)), theirs, rtol=1e-6)
        return "the peer is given the list of files, and checks no values"

    peers = {f"a plain {peer} loop": lambda: np.concatenate([*map(read, files)])}
    return compare(f"`data.load`: {len(files):,} {name}", partial(data.load, path), peers, agree)


def _scene(count: int, height: int, width: int, seed: int) -> Iterator[np.ndarray]:
    """Frames that pan over a smooth random texture."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 16, width // 16, 3), np.uint8)
    texture = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return (np.roll(texture, 3 * step, seed % 2) for step in range(count))


def write_clips(
    folder: Path, count: int, frames: int = 50, height: int = 360, width: int = 640
) -> Path:
    """Fill `folder` with synthetic videos in two classes."""
    for number in range(count):
        path = folder / f"class{number % 2}" / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 25, (width, height))
        for frame in _scene(frames, height, width, number):
            video.write(frame)
        video.release()
    return folder


def _write_photos(folder: Path, count: int) -> Path:
    for number in range(count):
        (folder / str(number)).mkdir(parents=True)
        for place, frame in enumerate(_scene(5, 1080, 1920, number)):
            cv2.imwrite(folder / str(number) / f"{place}.jpg", frame)
    return folder
