"""Damage is refused, and no writer, reader or kill loses a saved file or mixes two."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import spdjax
from spdjax import Index, encoders, storage
from spdjax.storage import layout


def start(script, *arguments):
    line = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(line, cwd=Path(spdjax.__file__).parents[1])


def test_a_change_to_any_byte_is_refused():
    whole = storage.dumps(
        {"a": np.arange(3), "b": np.array(["é"]), "c": np.ones(3, bool), "d": 1.5}
    )
    for place, byte in enumerate(whole):
        for other in {byte ^ 1, byte ^ 128, 0, ord("1"), ord(" ")} - {byte}:
            with pytest.raises(ValueError, match=r"the copy (is damaged|has format version 3)"):
                storage.loads(whole[:place] + bytes([other]) + whole[place + 1 :], name="the copy")
    for changed in (whole[:-1], whole + b"\0", b""):
        with pytest.raises(ValueError, match="damaged"):
            storage.loads(changed)


def test_the_bytes_are_a_safetensors_file(tmp_path):
    arrays = [np.ones(3, bool), np.float16([[1, 2]]), np.int64([-1]), np.zeros((0, 2), np.uint8)]
    storage.save(tmp_path / "file", arrays)
    assert (tmp_path / "file").read_bytes() == storage.dumps(arrays)
    theirs = safetensors.numpy.load_file(tmp_path / "file")
    for number, ours in enumerate(storage.load(tmp_path / "file", mmap=True)):
        np.testing.assert_array_equal(theirs[str(number)], arrays[number], strict=True)
        assert ours.flags.aligned


def test_a_mapped_index_opens_unread_and_never_answers_from_damage(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_BYTES", 2**12)
    path, x = tmp_path / "index", np.float32(rng.normal(size=(900, 32)))
    index = Index(encoders.LSH(x.mean(0), x[:64].T))
    index.add(x, labels=rng.integers(1, 9, 900))
    index.save(path)
    whole, opened = path.read_bytes(), 0
    for place in range(0, len(whole) - 256, 1500):
        path.write_bytes(whole[:place] + bytes(256) + whole[place + 256 :])
        for load in (Index.load, spdjax.load, storage.load):
            with pytest.raises(ValueError, match="index is damaged"):
                load(path)
        try:
            mapped = spdjax.load(path, mmap=True)
        except ValueError:  # the header and the encoder are checked at once
            continue
        opened += len(mapped) == 900
        for use in (
            lambda index: index.search(x[:2]),
            lambda index: index.classify(x[:2]),
            lambda index: index.distances(x[:2]),
            lambda index: index.ids,
            lambda index: index.remove([0]),
            lambda index: index.add(x[:1], labels=[1]),
            lambda index: index.save(tmp_path / "copy"),
            pickle.dumps,
        ):
            with pytest.raises(ValueError, match="index is damaged"):
                use(mapped)
    assert opened >= 12


def test_a_reader_sees_one_whole_version(tmp_path):
    path, done = tmp_path / "file", threading.Event()
    storage.save(path, [1, np.full(1, 1)])

    def read():
        while not done.is_set():
            size, array = storage.load(path)
            assert array.tolist() == [size] * size

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        for size in range(2, 60):
            storage.save(path, [size, np.full(size, size)])
        done.set()
        reading.result()


def test_edits_from_processes_and_threads_are_all_kept(tmp_path):
    path = tmp_path / "index"
    Index.from_codes([0]).save(path)
    script = """
import sys, spdjax
from concurrent.futures import ThreadPoolExecutor
def add(code):
    with spdjax.Index.editing(sys.argv[1]) as index:
        index.add([code])
list(ThreadPoolExecutor(3).map(add, range(int(sys.argv[2]), 61, 2)))
"""
    assert [each.wait() for each in [start(script, path, first) for first in "12"]] == [0, 0]
    assert sorted(Index.load(path).codes[:, 0]) == list(range(61))
    assert list(tmp_path.iterdir()) == [path]


def test_a_save_does_not_undo_another_writers_work(tmp_path):
    path = tmp_path / "index"
    Index.from_codes([0]).save(path)
    first, second = Index.load(path), spdjax.load(path)
    for code in (1, 2):
        first.add([code])
        first.save(path)
    with pytest.raises(ValueError, match="has changed since"):
        second.save(path)
    with pytest.raises(KeyError), Index.editing(path) as index:
        index.remove([0])
        raise KeyError
    assert len(Index.load(path)) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_the_next_save_clears_what_a_kill_left(tmp_path):
    path = tmp_path / ("long" * 63)
    storage.save(path, "earlier")
    script = """
import os, sys
from spdjax import storage
os.fsync = lambda _: os.kill(os.getpid(), 9)
storage.save(sys.argv[1], "later")
"""
    assert start(script, path).wait() == -9
    assert storage.load(path) == "earlier" and len(list(tmp_path.iterdir())) > 1
    storage.save(path, "last")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_save_keeps_the_owner_and_the_permissions(tmp_path):
    path, link = tmp_path / "file", tmp_path / "link"
    storage.save(path, "earlier")
    link.symlink_to(path)
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    os.utime(path, (0, 0))
    before = path.stat()
    storage.save(link, "later")
    after = path.stat()
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert after.st_mode == before.st_mode and after.st_mtime > 0
    assert link.is_symlink() and storage.load(path) == "later"
