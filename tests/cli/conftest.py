import json
import os
import subprocess
import sys

import numpy as np
import pytest

from spdjax.cli import main

TRAINING = ["--size", "6", "--epochs", "30", "--bits", "16"]


def stripes(upright, rng):
    """Synthetic frames of stripes that drift sideways, or else downward."""
    waves = np.sin(np.arange(48) / 6 + np.arange(8)[:, None] + rng.uniform(0, 7))
    frames = 128 + 80 * (waves[:, None] if upright else waves[..., None])
    return np.uint8(frames + rng.normal(0, 6, (8, 48, 48)))


@pytest.fixture(scope="session")
def built(tmp_path_factory, write_video):
    """A folder with clips/, query.mp4, and the model and index of those clips."""
    folder, rng = tmp_path_factory.mktemp("built"), np.random.default_rng(0)
    for label in ("down", "side"):
        for number in range(8):
            write_video(folder / "clips" / label / f"{number}.mp4", stripes(label == "side", rng))
    write_video(folder / "query.mp4", stripes(True, rng))
    clips, model, index = (str(folder / name) for name in ("clips", "model", "index"))
    assert main(["train", clips, "-o", model, *TRAINING]) == 0
    assert main(["index", model, clips, "-o", index]) == 0
    return folder


@pytest.fixture
def training(built):
    """The command that made the built model, without its output."""
    return ["train", built / "clips", *TRAINING]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs commands in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    class Command:
        def text(self, *arguments):
            capsys.readouterr()
            status = main([*map(str, arguments)])
            output = capsys.readouterr()
            assert status == 0, output.err
            return output.out

        def json(self, *arguments):
            return json.loads(self.text(*arguments, "--json"))

        def error(self, *arguments):
            capsys.readouterr()
            assert main([*map(str, arguments)]) != 0
            output = capsys.readouterr()
            assert (output.out, output.err.count("\n")) == ("", 1)
            return output.err

    return Command()


@pytest.fixture(scope="session")
def process(tmp_path_factory):
    """Starts `python -m spdjax`, after a `prelude` of Python, with a private compilation cache."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled")),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }

    def run(*arguments, prelude=""):
        script = f"{prelude}\nimport runpy; runpy.run_module('spdjax', run_name='__main__')"
        line = [sys.executable, "-c", script, *map(str, arguments)]
        return subprocess.run(line, env=environment, capture_output=True, text=True, timeout=600)

    return run
