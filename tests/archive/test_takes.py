"""Two takes of one scene from a fixed camera look alike, but neither is a copy of the other."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from spdjax import Archive
from spdjax.archive import Member
from spdjax.archive.confirming import confirmed
from spdjax.archive.matching import Hit
from spdjax.sketches import footage


def take(seed, seconds=6, rate=footage.RATE):
    """A synthetic room in which a dot repeats one exercise, with a wobble that the seed decides."""
    room = gaussian_filter(np.random.default_rng(0).normal(128, 400, (72, 96)), 3)
    time = np.arange(round(seconds * rate))[:, None, None] / rate
    phases = np.random.default_rng(seed).uniform(0, 7, (2, 3))
    down, across = (np.sin(time[..., None] * [2.3, 3.7, 5.9] + each).sum(-1) for each in phases)
    y, x = np.mgrid[:72, :96]
    squares = (y - 36 - 10 * np.sin(3 * time) - down) ** 2 + (x - 48 - across) ** 2
    return np.uint8(np.clip(room + 110 * np.exp(-squares / 30), 30, 255))


def captioned(frames):
    frames = frames.copy()
    frames[:, 44:52, 20:80] = 255
    return frames


EDITS = {
    "trimmed": lambda x: x[37:130],
    "shrunk": lambda x: x[:, ::2, ::2],
    "cropped at a corner": lambda x: x[:, 12:, :78],
    "mirrored": lambda x: x[..., ::-1],
    "letterboxed": lambda x: np.pad(x, [(0, 0), (14, 14), (0, 0)]),
    "faded": lambda x: np.uint8(0.6 * x + 60),
    "captioned": captioned,
    "at 15 frames a second": lambda x: x[::2].repeat(2, 0),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edited_copy_agrees_both_ways_and_another_take_does_not(edit):
    def agreements(first, second):
        pairs = (first, second), (second, first)
        return [footage.agreement(a[:: footage.STRIDE], b) for a, b in pairs]

    assert min(agreements(edit(take(1)), take(1))) > footage.SAME
    assert max(agreements(edit(take(2)), take(1))) < footage.SAME


def test_a_scene_at_rest_agrees_with_itself_through_noise_but_not_with_an_event(rng):
    rest = take(1)[:1].repeat(180, 0)
    first, second = (np.uint8(np.clip(rng.normal(rest, 3), 0, 255)) for _ in range(2))
    assert footage.agreement(first[::3], second) > footage.SAME
    assert footage.agreement(first[:1], second[:1]) > footage.SAME
    assert footage.agreement(first[::3], second[:, ::-1]) < footage.SAME  # another room
    second[60:90, 5:13, 5:13] = 0
    assert footage.agreement(first[::3], second) < footage.SAME


@pytest.fixture
def takes(tmp_path, monkeypatch, film, sketcher):
    """An archive of three takes and a copy of the first, whose codes suspect them all."""
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        film(Path(f"videos/{seed}.mp4"), take(seed, rate=5)[..., None].repeat(3, -1))
    film(Path("videos/copy.mp4"), take(0, rate=5)[5:, ..., None].repeat(3, -1))
    notes = []
    (archive := Archive("index", sketcher, note=notes.append)).add("videos")
    return archive, notes


def test_other_takes_follow_the_copies_and_are_not_marked_or_grouped(takes):
    archive, notes = takes
    matches = archive.search("videos/copy.mp4")[0].matches
    assert [Path(match.name).stem for match in matches if match.copy] == ["copy", "0"]
    assert [match.distance for match in matches[2:]] == [0.5, 0.5]
    groups = [[Path(match.name).stem for match in group] for group in archive.duplicates()]
    assert groups == [["0", "copy"]] and not notes


@pytest.mark.parametrize("rest", ["black", "other footage"])
def test_a_copy_is_confirmed_though_the_query_goes_on_with_something_else(tmp_path, film, rest):
    waves = gaussian_filter(np.random.default_rng(5).normal(size=(30, 72, 96)), (5, 10, 10))
    other = np.uint8(np.clip(128 + 100 * waves / waves.std(), 0, 255)) * (rest != "black")
    own = take(1, rate=5)
    query = film(tmp_path / "query.mp4", np.concatenate([own[:11], other[11:]]))
    held = film(tmp_path / "held.mp4", own if rest == "black" else own[:11])
    hit = Hit(0.3, 0, 0.3, 0, 0, 2.2, Member("held", None, str(held)))
    assert confirmed([(str(query), [hit])], None) == [[hit]]
    film(held, take(2, rate=5)[:11])
    assert not confirmed([(str(query), [hit])], None)[0][0].copy


def test_a_search_says_when_it_cannot_watch_a_file(takes):
    archive, notes = takes
    Path("videos/0.mp4").unlink()
    matches = archive.search("videos/copy.mp4")[0].matches
    assert [Path(match.name).stem for match in matches if match.copy] == ["copy", "0"]
    assert len(notes) == 1 and "0.mp4 is a copy or another take" in notes[0]
