"""What tells one experiment from another, and where its data comes from."""

import os
import tempfile
import urllib.request
import zipfile
from dataclasses import dataclass, field, replace
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from spdjax import data
from spdjax.progress import track

_CHUNK = 2**20


class Shape(NamedTuple):
    train: int
    test: int
    classes: int
    features: int
    frames: int  # in a synthetic set
    as_matrices: bool = False


class Published(NamedTuple):
    """A method's figures as they were printed."""

    accuracy: str = ""
    map: str = ""
    bytes: str = ""
    distance_seconds: str = ""


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str = ""
    shape: Shape | None = None
    url: str | None = None
    train_share: float | None = None  # splits at random, whatever split the data has
    published: dict[str, Published] = field(default_factory=dict)


def locate(experiment: Experiment) -> Path:
    """The experiment's folder in the cache, downloaded first if need be."""
    cache = os.environ.get("SPDJAX_CACHE") or platformdirs.user_cache_dir("spdjax")
    folder = Path(cache) / experiment.name
    advice = "Pass its folder with --data DIR, or run on a stand-in of its shapes with --synthetic"
    if not folder.exists():
        if experiment.url is None:
            raise FileNotFoundError(f"{experiment.title} is not in {folder}. {advice}")
        try:
            _download(experiment.url, folder)
        except (OSError, HTTPException, zipfile.BadZipFile) as error:
            raise OSError(f"cannot download {experiment.url}: {error}. {advice}") from error
    return folder


def _download(url: str, folder: Path) -> None:
    """Unpack a zip file into `folder`, which appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive, contents = Path(scratch, "archive.zip"), Path(scratch, "contents")
        with urllib.request.urlopen(url, timeout=30) as response, archive.open("wb") as file:
            count = response.length and -(-response.length // _CHUNK)
            chunks = iter(lambda: response.read(_CHUNK), b"")
            file.writelines(track(chunks, "Downloading", True, count))
            if response.length:
                raise IncompleteRead(b"", response.length)
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(contents)
        while len(inner := list(contents.glob("[!._]*"))) == 1 and inner[0].is_dir():
            contents = inner[0]
        contents.rename(folder)


def synthesise(shape: Shape) -> data.Sets:
    """Random sets whose class shows only in a few directions of their variance."""
    rng = np.random.default_rng(0)
    rows, d = np.arange(shape.train + shape.test), shape.features
    labels = rows % shape.classes
    spread = 1 / np.arange(1, d + 1, dtype=np.float32) ** 0.5
    signatures = rng.standard_normal((shape.classes, 3, d), np.float32) * spread / 3

    def frames(label: int) -> np.ndarray:
        noise = rng.standard_normal((shape.frames, d + 3), np.float32)
        return rng.lognormal(0, 0.2) * (noise[:, 3:] * spread + noise[:, :3] @ signatures[label])

    is_train = rows < shape.train
    sets = data.ImageSets.from_arrays(
        [frames(k) for k in labels.tolist()], labels, is_train=is_train
    )
    if shape.as_matrices:
        return data.Matrices(data.covariances(sets), labels=labels, is_train=is_train)
    return sets


def resplit(sets: data.Sets, share: float, seed: int) -> data.Sets:
    """The sets with a random `share` of each class, and at least one of it, for training."""
    rng = np.random.default_rng(seed)
    _, numbers, counts = np.unique(np.asarray(sets.labels), return_inverse=True, return_counts=True)
    place = np.empty(len(sets))
    for number, count in enumerate(counts):
        place[numbers == number] = rng.permutation(count) / count
    order = np.lexsort((rng.random(len(sets)), place))
    return replace(sets, is_train=order.argsort() < max(round(share * len(sets)), len(counts)))
