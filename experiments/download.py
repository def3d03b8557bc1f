"""An experiment's published data, fetched once into the user's cache."""

import os
import tempfile
import urllib.request
import zipfile
from http.client import HTTPException, IncompleteRead
from pathlib import Path

import platformdirs

from experiments.experiment import Experiment
from spdjax.progress import track

_CHUNK = 2**20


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
