import json
import shutil

import numpy as np
import pytest
from PIL import Image

from spdjax import Archive
from spdjax.archive import streams
from spdjax.archive.models import Sketcher
from spdjax.cli import main
from spdjax.features import Extractor

RATE = 5  # frames a second


def footage(seed, seconds):
    """A synthetic scene of textured blobs, each of which keeps fading into another colour."""
    rng, count = np.random.default_rng(seed), round(seconds * RATE)
    palette = rng.uniform(30, 255, (4, 3))
    keys = palette[rng.integers(0, 4, (count // RATE + 2, 3, 4))]
    texture, frames = (
        np.tile(rng.uniform(0.4, 1, (4, 4, 3)).repeat(2, 0).repeat(2, 1), (6, 8, 1)),
        [],
    )
    for number in range(count):
        second, share = divmod(number / RATE, 1)
        blobs = (1 - share) * keys[int(second)] + share * keys[int(second) + 1]
        smooth = Image.fromarray(np.uint8(blobs)).resize((64, 48), Image.BICUBIC)
        frames.append(np.uint8(texture * np.asarray(smooth)))
    return np.array(frames)


@pytest.fixture(scope="session")
def film(write_video):
    """`film(path, frames)`, or `film(path, seed, seconds)`, writes a video."""

    def write(path, frames, seconds=4):
        frames = footage(frames, seconds) if isinstance(frames, int) else frames
        ticks = [25 // RATE * number for number in range(len(frames))]
        return write_video(path, frames, "libx264", ticks)

    write.footage = footage
    return write


@pytest.fixture(scope="session")
def sketcher(tiny_network):
    return Sketcher(Extractor.of(tiny_network, patches=12), None)


@pytest.fixture(scope="session")
def original(tmp_path_factory, film, sketcher):
    """A folder with videos/0.mp4 to 3.mp4, a 40-second videos/long.mp4, and their index."""
    folder = tmp_path_factory.mktemp("original")
    for seed in range(4):
        film(folder / "videos" / f"{seed}.mp4", seed, 6)
    film(folder / "videos" / "long.mp4", 9, 40)
    Archive(folder / "index", sketcher).add(folder / "videos")
    return folder


@pytest.fixture
def here(original, tmp_path, monkeypatch):
    """A copy of that folder, as the working one."""
    shutil.copytree(original, tmp_path / "here")
    monkeypatch.chdir(tmp_path / "here")
    with Archive("index")._file.writing():  # so the index knows that it has moved here
        pass
    return tmp_path / "here"


@pytest.fixture
def reads(monkeypatch):
    """The name of each file that is decoded from now on, and the time from which it is."""
    read, chunks = [], streams.chunks

    def watched(item, extractor, start=0.0, **options):
        read.append((item.path.name, start))
        return chunks(item, extractor, start, **options)

    monkeypatch.setattr(streams, "chunks", watched)
    return read


@pytest.fixture
def run(capsys):
    """Runs a command, and returns its JSON, or with `status=1`, its one line of error."""

    def command(*arguments, status=0):
        capsys.readouterr()
        found = main([*map(str, arguments), "--json"])
        output = capsys.readouterr()
        assert found == status, output.err
        if status != 1:
            return json.loads(output.out)
        assert (output.out, output.err.count("error:")) == ("", 1)
        return output.err

    return command
