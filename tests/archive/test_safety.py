"""Kills, damage, and several writers at once."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import spdjax
from spdjax import Archive, Index
from spdjax.archive import indexing, pages

# Kills its own process as it starts on a piece of long.mp4 that begins after 30 s, having saved.
KILL = """
import signal, time
from spdjax import sketches
from spdjax.archive import indexing
indexing.SAVE_EVERY, describe, save, saves = 0, sketches.of_window, indexing.Run._save, []
indexing.Run._save = lambda *arguments: saves.append(save(*arguments))
def of_window(window):
    if window[0].times[0] > 30:
        before = len(saves)
        while len(saves) < before + 2:
            time.sleep(0.1)
        signal.raise_signal(signal.SIGKILL)
    return describe(window)
sketches.of_window = of_window
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def started(*arguments, prelude=""):
    environment = {name: x for name, x in os.environ.items() if "proxy" not in name.lower()}
    environment |= {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
    script = f"{prelude}\nimport runpy; runpy.run_module('spdjax', run_name='__main__')"
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], env=environment)


def contents(path):
    """Each set's name, and the bytes of its long codes."""
    with Archive(path)._file.reading() as catalogue:
        keys = np.split(catalogue.keys(), catalogue.column("counts").cumsum()[:-1])
        names = map(catalogue.name, catalogue.entries())
        return sorted(zip(names, (catalogue.windows(k).tobytes() for k in keys), strict=True))


@posix
def test_after_a_kill_the_same_command_resumes_inside_the_video(here, run, reads):
    command = "index", "index", "videos", "-o", "new"
    assert started(*command, prelude=KILL).wait(600) == -signal.SIGKILL
    assert run(*command)["sets"] == 5
    assert dict(reads)["long.mp4"] == 30
    assert contents("new") == contents("index")
    assert "already exists" in run(*command, status=1)


@posix
def test_two_processes_share_the_files_and_one_may_die(here, film):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = "index", "index", "videos", "-o", "new", "--coordinator", address, "--processes", 2
    watch = """
from spdjax.archive import streams
chunks = streams.chunks
def watched(item, extractor, start, **options):
    print(item.path.name, start, file=open("read-{}", "a"), flush=True)
    return chunks(item, extractor, start, **options)
streams.chunks = watched
"""
    preludes = [watch.format(0) + KILL, watch.format(1)]  # long.mp4 falls to the coordinator
    workers = [started(*command, "--process-id", i, prelude=preludes[i]) for i in range(2)]
    try:
        assert [worker.wait(600) for worker in workers] == [-signal.SIGKILL, 0]
    finally:
        for worker in workers:
            worker.kill()
    first, second = (set(Path(f"read-{i}").read_text().splitlines()) for i in range(2))
    assert first == {"0.mp4 0.0", "2.mp4 0.0", "long.mp4 0.0"}
    assert second >= {"1.mp4 0.0", "3.mp4 0.0", "long.mp4 30.0"}
    assert contents("new") == contents("index")
    assert not list(Path().glob(".*"))


def test_writers_at_once_keep_all_their_sets_while_searches_go_on(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(pages, "MOST_SETS", 32)
    monkeypatch.setattr(indexing, "SAVE_EVERY", 0)
    files = [tmp_path / f"{number}.npz" for number in range(6)]
    for file in files:
        np.savez(file, X=rng.normal(size=(40, 8, 3)))
    np.save(tmp_path / "query.npy", np.load(files[0])["X"][7])

    def add_and_search(file):
        Archive(tmp_path / "index").add([file, files[0]])
        return Archive(tmp_path / "index").search(tmp_path / "query.npy")[0].matches[0].name

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(add_and_search, files)) == {f"{files[0]}#7"}
    names = [member.name for member in Archive(tmp_path / "index").sets()]
    assert sorted(names) == sorted(f"{file}#{row}" for file in files for row in range(40))


def test_damage_is_refused_or_harmless(here, rng):
    def answers(path):
        archive = Archive(path)
        return archive.sets(), archive.search("videos/0.mp4")

    whole, expected = Path("index").read_bytes(), answers("index")
    zeroed = [whole[:i] + bytes(4096) + whole[i + 4096 :] for i in range(0, len(whole), 4096)]
    headers = [page + byte for page in range(0, len(whole), 2**15) for byte in (0, 4, 9, 32767)]
    places = [*headers, *range(16, 100, 4), *rng.integers(len(whole), size=20)]
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in places]
    refused = 0
    for damaged in (*zeroed, *flipped, whole[:-100], whole[: len(whole) // 2]):
        Path("damaged").write_bytes(damaged)
        try:
            assert answers("damaged") == expected
        except ValueError as error:
            assert "damaged is damaged" in str(error)
            refused += 1
    assert refused > 30


def test_a_small_addition_writes_little(tmp_path, rng):
    np.savez(tmp_path / "many.npz", X=rng.normal(size=(9000, 8, 12)))
    np.savez(tmp_path / "few.npz", X=rng.normal(size=(2, 8, 12)))
    archive = Archive(tmp_path / "index")
    archive.add(tmp_path / "many.npz")
    before = np.fromfile(archive.path, np.uint8).reshape(-1, 2**15)
    archive.add(tmp_path / "few.npz")
    after = np.fromfile(archive.path, np.uint8).reshape(-1, 2**15)[: len(before)]
    assert (before[: len(after)] != after).any(1).mean() < 0.1
    assert archive.search(tmp_path / "few.npz")[1].matches[0].name.endswith("few.npz#1")


@pytest.fixture
def plain(here, run):
    """An index as `Index.save` writes it, and as the command did in format 1."""
    for number in range(4):
        Path("clips", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(f"videos/{number}.mp4", f"clips/{'ab'[number % 2]}")
    shutil.copy("videos/0.mp4", "clips/a/again.mp4")
    sets = spdjax.data.load(here / "clips", spdjax.data.Preprocessing(size=4))
    index = Index(spdjax.fit(sets, recipe="paper", bits=8, epochs=1))
    index.add(sets, sets.names, sets.labels)
    index.save("plain")
    return index, sets


def test_a_plain_index_opens_whole_in_every_command(plain, run):
    (index, sets), before = plain, Path("plain").read_bytes()
    expected = [
        {"name": n, "label": label} for n, label in zip(sets.names, sets.labels, strict=True)
    ]
    assert run("list", "plain")["sets"] == expected
    results = run("search", "plain", "clips", "-k", 5)["results"]
    found = [[[m[key] for m in r["matches"]] for r in results] for key in ("distance", "name")]
    assert found == [each.tolist() for each in index.search(sets, k=5)]
    assert run("duplicates", "plain")["groups"] == [[sets.names[0], sets.names[2]]]
    assert Path("plain").read_bytes() == before

    assert run("index", "videos/long.mp4", "-o", "plain", "--add")["sets"] == 6
    assert run("remove", "plain", "videos/long.mp4")["sets"] == 5
    assert run("update", "plain")["updated"] == 5
    assert run("list", "plain")["sets"] == expected
    np.testing.assert_array_equal(spdjax.load("plain").codes, index.codes)
    assert run("search", "plain", "clips/b/3.mp4")["results"][0]["matches"][0]["copy"]


def test_a_format_1_index_opens(run, tmp_path):
    old = shutil.copy(Path(__file__).parents[1] / "fixtures/format-1/clips.index", tmp_path)
    codes = spdjax.load(old).codes
    assert run("list", old)["sets"][1] == {"name": "clip 1", "label": "wild"}
    assert run("remove", old, "clip 0")["sets"] == run("update", old)["sets"] == 7
    np.testing.assert_array_equal(spdjax.load(old).codes, codes[1:])


def test_load_gives_an_index_whose_changes_can_be_saved_back(plain, run):
    index, sets = plain
    run("index", "plain", "clips", "-o", "new")
    for loaded in (spdjax.load("new"), Index.load("new", mmap=True)):
        np.testing.assert_equal(loaded.search(sets, k=3), index.search(sets, k=3))
        np.testing.assert_equal(loaded.classify(sets), index.classify(sets))
    loaded.remove([sets.names[0]])
    loaded.add(sets.take([1]), ["extra"], ["c"])
    loaded.save("new")
    assert spdjax.load("new").ids.tolist() == [*sets.names[1:], "extra"]
    assert run("search", "new", "clips/b/3.mp4")["results"][0]["matches"][0]["copy"]
