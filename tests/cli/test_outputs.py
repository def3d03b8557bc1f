"""No output takes the place of an input, or of a file that another writer has just saved."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from spdjax import storage
from spdjax.cli.outputs import Output


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("sets/cat/a.npy", "linked/b.npy", "listed/c.npy"):
        Path(name).parent.mkdir(parents=True)
        np.save(name, np.ones((4, 3)))
    for name in ("blob", "sets/earlier.index"):
        Path(name).write_text("content")
    Path("sets/dog").symlink_to("../linked")
    Path("sets/cat/loop").symlink_to("..")
    Path("sets/cat/d.npy").symlink_to("../../blob")
    Path("shortcut").symlink_to("sets/cat/a.npy")
    Path("twin").hardlink_to("sets/cat/a.npy")
    Path("list.csv").write_text("path,label\nlisted/c.npy,cat\n")


@pytest.mark.parametrize(
    "name",
    ["sets/cat/a.npy", "linked/b.npy", "blob", "shortcut", "twin", "list.csv", "listed/c.npy"],
)
def test_an_input_is_refused_even_when_forced(folder, name):
    with pytest.raises(ValueError, match=f"{name} is also an input"):
        Output(Path(name), True, [Path("missing"), Path("sets"), Path("list.csv")])


def test_an_earlier_output_among_the_inputs_can_be_replaced(folder):
    output = Output(Path("sets/earlier.index"), True, [Path("sets")])
    output.write(lambda path: storage.save(path, "new"))
    assert storage.load(output.path) == "new"


def test_only_one_of_several_commands_writes_a_new_file(tmp_path):
    outputs = [Output(tmp_path / "out", overwrite=False) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        writes = [
            pool.submit(output.write, lambda path, n=n: storage.save(path, n))
            for n, output in enumerate(outputs)
        ]
    succeeded = [n for n, write in enumerate(writes) if write.exception() is None]
    assert succeeded == [storage.load(tmp_path / "out")]
