import importlib
import os
import pkgutil
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import struct
from numpy.testing import assert_equal

import spdjax
from spdjax import storage
from spdjax.storage import records


class Example(storage.Record):
    arrays: dict
    sizes: tuple = struct.field(pytree_node=False)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_record_comes_back_whole(tmp_path, mmap):
    arrays = {
        "strided": np.arange(12.0).reshape(3, 4).T,
        "device": jnp.arange(3),
        "scalar": jnp.float32(2),
        "empty": np.zeros((0, 8), np.uint8),
        "wide": np.array([2**40 + 5]),
        "text": np.array(["é", "漢字"]),
        "plain": [None, True, 1.5, {"array": "x"}],
    }
    Example(arrays, (1, (2, 3))).save(tmp_path / "file")
    loaded = storage.load(tmp_path / "file", Example, mmap=mmap)
    assert_equal(loaded.arrays, arrays)
    assert loaded.sizes == (1, (2, 3))
    assert isinstance(loaded.arrays["wide"], np.memmap) == mmap


def test_a_failed_write_leaves_the_earlier_file_and_no_litter(tmp_path):
    path = tmp_path / "file"
    storage.save(path, "earlier")
    with pytest.raises(OSError, match="full"), storage.replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert storage.load(path) == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_unreadable_files_are_explained(tmp_path):
    path = tmp_path / "file"
    storage.save(path, np.arange(100))
    with pytest.raises(ValueError, match="holds a ndarray, not a Example"):
        storage.load(path, Example)
    whole = path.read_bytes()
    for content in (whole[:-1], whole[:20], b"", b"some other file"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or is not a spdjax file"):
            storage.load(path)
    safetensors.numpy.save_file({}, path, {"spdjax": "99"})
    with pytest.raises(ValueError, match="upgrade spdjax"):
        storage.load(path)


def test_what_would_come_back_changed_is_converted_or_refused(tmp_path):
    storage.save(tmp_path / "file", np.array([1, 2], ">i4"))
    assert storage.load(tmp_path / "file").tolist() == [1, 2]
    with pytest.raises(TypeError, match="the key 1"):
        storage.save(tmp_path / "file", {1: 2})


def test_a_users_record_cannot_take_the_place_of_a_built_in_one():
    with pytest.raises(TypeError, match="in spdjax, and only there"):

        class Kernel(storage.Record, tag="spdjax/Kernel"):
            pass


def test_a_new_process_finds_every_record_class():
    for module in pkgutil.walk_packages(spdjax.__path__, "spdjax."):
        if module.ispkg:
            importlib.import_module(module.name)
    tags = [tag for tag in records._CLASSES if tag.startswith("spdjax/")]
    assert {"spdjax/CDL", "spdjax/ITQ", "spdjax/SavedIndex"} <= set(tags)
    script = f"from spdjax.storage import records; assert all(map(records.by_tag, {tags}))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_places_that_cannot_be_written_are_named(tmp_path, monkeypatch):
    with pytest.raises(OSError, match="it is a folder"):
        storage.save(tmp_path, 1)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    with pytest.raises(PermissionError, match=r"file: the folder .* is read-only"):
        storage.save(tmp_path / "file", 1)
