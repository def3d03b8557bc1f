"""An archive stays in step with its folders, through the commands."""

import os
import shutil
from pathlib import Path

import pytest

from spdjax.archive import identity, plans


def listed(run, index="index"):
    return sorted(os.path.relpath(each["name"]) for each in run("list", index)["sets"])


def counts(result):
    return {k: result[k] for k in ("added", "updated", "moved", "removed") if result[k]}


def first_match(run, query, index="index"):
    return run("search", index, query)["results"][0]["matches"][0]


def test_update_reads_only_new_and_changed_files(here, run, film, reads):
    film(Path("videos/new/5.mp4"), 5)
    film(Path("videos/0.mp4"), 6)
    Path("videos/1.mp4").unlink()
    os.utime("videos/2.mp4", (0, 0))
    assert counts(run("update", "index")) == {"added": 1, "updated": 1, "removed": 1}
    assert sorted(reads) == [("0.mp4", 0), ("5.mp4", 0)]
    assert listed(run) == sorted(map(str, Path("videos").rglob("*.mp4")))
    assert counts(run("update", "index")) == {} and len(reads) == 2
    assert first_match(run, "videos/0.mp4")["distance"] == 0


def test_a_change_that_keeps_the_size_and_the_sample_is_seen(here, run, monkeypatch):
    monkeypatch.setattr(identity, "_SAMPLE_BYTES", 4)
    video = Path("videos/0.mp4")
    video.write_bytes(video.read_bytes() + b"\0\0\0\x18freeaaaaaaaaaaaaaaaa")
    run("update", "index")
    video.write_bytes(video.read_bytes().replace(b"freeaa", b"freebb"))
    assert counts(run("update", "index")) == {"updated": 1}


def test_moves_renames_and_swaps_are_followed_unread(here, run, reads, monkeypatch):
    monkeypatch.setattr(plans, "fingerprint", None)
    Path("videos/sub").mkdir()
    for old, new in [("0", "spare"), ("1", "0"), ("spare", "1"), ("2", "sub/two"), ("long", "3")]:
        Path(f"videos/{old}.mp4").replace(f"videos/{new}.mp4")
    assert counts(run("update", "index")) == {"moved": 4, "removed": 1} and not reads
    for file in Path("videos").rglob("*.mp4"):
        match = first_match(run, file)
        assert (match["name"], match["distance"]) == (str(here / file), 0)


def test_a_moved_folder_is_not_indexed_twice(here, run, reads):
    Path("videos").rename("films")
    result = run("index", "films", "-o", "index", "--add")
    assert (result["added"], result["moved"], result["sets"]) == (0, 5, 5)
    assert counts(run("update", "index")) == {} and not reads


@pytest.mark.parametrize("along", [True, False])
def test_an_index_can_move_with_its_folder_or_without(here, run, reads, film, along):
    run("update", "index")
    Path("away").mkdir()
    Path("index").rename("away/index")
    if along:  # as a copy to another disk does, this gives the files new times
        shutil.copytree("videos", "away/videos", copy_function=shutil.copy)
        shutil.rmtree("videos")
    else:
        film(Path("away/videos/0.mp4"), 50)  # a stranger of the same name
    assert listed(run, "away/index")[0] == f"{'away/' * along}videos/0.mp4"
    assert counts(run("update", "away/index")) == {} and not reads


def test_files_may_be_renamed_just_after_the_index_has_moved_with_them(here, run, reads):
    moved = here.rename(here.with_name("moved"))
    os.chdir(moved)
    for file in Path("videos").glob("*.mp4"):
        file.rename(file.with_stem(f"new {file.stem}"))
    assert counts(run("update", "index")) == {"moved": 5} and not reads


@pytest.mark.parametrize("mount_point", [True, False])
def test_a_missing_folder_is_an_error_and_drops_nothing(here, run, mount_point):
    run("update", "index")
    Path("videos").rename("unmounted")
    if mount_point:
        Path("videos").mkdir()
    before = Path("index").read_bytes()
    assert "videos is missing or empty" in run("update", "index", status=1)
    assert Path("index").read_bytes() == before
    assert run("remove", "index", "videos")["removed"] == 5
    assert run("update", "index")["sets"] == 0
    assert "is empty" in run("search", "index", "unmounted/0.mp4", status=1)
    assert run("duplicates", "index") == {"groups": []}


def test_sets_behind_a_broken_link_are_kept(here, run, film):
    film(Path("disk/5.mp4"), 5)
    Path("videos/linked").symlink_to(here / "disk")
    run("update", "index")
    Path("disk").rename("unmounted")
    result = run("update", "index", status=3)
    assert (result["sets"], result["skipped"][0]["name"]) == (6, str(here / "videos/linked"))


def test_a_file_indexed_by_itself_does_not_bring_its_neighbours(here, run, film):
    for seed in (5, 6, 7):
        film(Path(f"loose/{seed}.mp4"), seed)
    run("index", "loose/5.mp4", "loose/6.mp4", "-o", "index", "--add")
    Path("loose/5.mp4").unlink()
    assert counts(run("update", "index")) == {"removed": 1}
    assert listed(run)[0] == "loose/6.mp4"


def test_bad_files_and_empty_folders_are_all_listed(here, run, film, tiny_network):
    Path("videos/text.mp4").write_text("not a video")
    Path("videos/cut.mp4").write_bytes(Path("videos/long.mp4").read_bytes()[:3000])
    Path("videos/empty").mkdir()
    Path("videos/notes.txt").write_text("no concern of ours")
    film(Path("videos/black.mp4"), 0 * film.footage(0, 2))
    for arguments in (["update", "index"], ["index", "index", "videos", "-o", "new"]):
        result = run(*arguments, status=3)
        skipped = {Path(each["name"]).name: each["reason"] for each in result["skipped"]}
        assert sorted(skipped) == ["black.mp4", "cut.mp4", "empty", "text.mp4"]
        assert result["sets"] == 5 and "blank" in skipped["black.mp4"]
    for bad in ("videos/text.mp4", "videos/empty"):
        error = run("index", bad, "-o", "index", "--force", "--features", tiny_network, status=1)
        assert "nothing to index" in error and len(listed(run)) == 5
        assert bad in run("search", "index", bad, status=1)


def test_remove_takes_the_names_that_search_prints(here, run):
    name = first_match(run, "videos/0.mp4")["name"]
    assert "no set videos/9.mp4" in run("remove", "index", name, "videos/9.mp4", status=1)
    assert run("remove", "index", name, "videos/1.mp4") == {
        "index": "index",
        "removed": 2,
        "sets": 3,
    }
    assert not first_match(run, "videos/0.mp4")["copy"] and Path(name).exists()


def test_other_features_are_never_mixed_in(here, run, write_network, tiny_network):
    other = write_network(here / "other", seed=1)
    adding = "index", "videos", "-o", "index", "--add", "--features"
    assert "not those" in run(*adding, other, status=1)
    assert "not pixels" in run(*adding, "pixels", status=1)
    moved = shutil.copytree(tiny_network, here / "moved")
    assert run("search", "index", "videos/0.mp4", "--features", moved)["results"]


def test_pixels_need_no_network(here, run):
    shutil.copy("videos/0.mp4", "videos/again.mp4")
    run("index", "videos", "-o", "pixels", "--features", "pixels")
    match = first_match(run, "videos/1.mp4", "pixels")
    assert (match["name"], match["copy"], match["start"]) == (str(here / "videos/1.mp4"), True, 0)
    (group,) = run("duplicates", "pixels")["groups"]
    assert sorted(Path(name).name for name in group) == ["0.mp4", "again.mp4"]


def test_a_report_never_overwrites_an_indexed_file(here, run):
    for command in (["search", "index", "videos/0.mp4"], ["duplicates", "index"]):
        for victim in ("videos/1.mp4", "index"):
            assert "also an input" in run(*command, "--report", victim, "--force", status=1)
    assert "also an input" in run("index", "videos", "-o", "videos/1.mp4", "--force", status=1)
