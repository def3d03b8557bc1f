import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import spdjax
from spdjax import Archive
from spdjax.archive import matching, scanning


@pytest.fixture(params=["every long code", "a scan"])
def archive(request, here, monkeypatch):
    if request.param == "a scan":
        monkeypatch.setattr(scanning, "FEW", 4)
        monkeypatch.setattr(matching, "_SHORTLIST", 3)
        Archive("index").update()
    return Archive("index")


def names(matches):
    return [Path(match.name).name for match in matches]


def test_a_file_is_its_own_first_match_and_no_file_comes_twice(archive):
    for answer in archive.search("videos", k=9):
        first, *others = answer.matches
        assert (first.name, first.copy, first.distance, first.start) == (answer.query, True, 0, 0)
        assert first.end == pytest.approx(40 if "long" in first.name else 6, abs=0.5)
        assert len(set(names(others))) == len(others) == 4
        assert not any(match.copy for match in others)
        distances = [match.distance for match in answer.matches]
        assert distances == sorted(distances)


@pytest.mark.parametrize(("start", "seconds"), [(0, 3), (13, 3), (22, 3), (37, 3), (7, 24)])
def test_an_excerpt_finds_its_moment(archive, film, start, seconds):
    film(Path("excerpt.mp4"), film.footage(9, 40)[5 * start : 5 * (start + seconds)])
    match = archive.search("excerpt.mp4", k=1)[0].matches[0]
    assert (Path(match.name).name, match.copy) == ("long.mp4", True)
    np.testing.assert_allclose([match.start, match.end], [start, start + seconds], atol=1)


def test_an_excerpt_is_placed_between_the_frames_that_were_indexed(here, film):
    film(Path("excerpt.mp4"), film.footage(9, 40)[101:116])
    match = Archive("index").search("excerpt.mp4")[0].matches[0]
    assert match.start == pytest.approx(20.2, abs=0.15)


def test_only_hits_that_line_up_are_joined():
    def hit(distance, start, origin):
        return matching.Hit(distance, 0, distance, 0, start, start + 10, None, origin)

    hits = [hit(0.2, 50, 0), hit(0.3, 59, 8), hit(0.1, 66, 0), hit(0.4, 49, 0)]
    hits += [hit(0.3, 200, 8), hit(0.45, 300, 0)]  # a repeat, and a mere resemblance
    assert [(each.start, each.end) for each in matching.merged(hits)] == [(50, 69), (200, 210)]


def test_a_picture_and_a_folder_of_photos_are_queries_and_sets(archive, film):
    Path("photos").mkdir()
    for number, frame in enumerate(film.footage(2, 6)[::6]):
        Image.fromarray(frame).save(f"photos/{number}.jpg")
    for answer in archive.search(["photos", "photos/3.jpg"], k=1):
        assert names(answer.matches) == ["2.mp4"] and answer.start is None
    archive.add("photos")
    first = archive.search("photos")[0].matches[0]
    assert (Path(first.name).name, first.start, first.end, first.copy) == (
        "photos",
        None,
        None,
        True,
    )


def test_footage_that_comes_twice_in_a_file_is_listed_twice(archive, film):
    jingle = film.footage(20, 6)
    film(Path("show.mp4"), np.concatenate([jingle, film.footage(21, 14), jingle]))
    film(Path("jingle.mp4"), jingle)
    archive.add("show.mp4")
    matches = archive.search("jingle.mp4", k=3)[0].matches
    assert sorted(round(match.start) for match in matches if match.copy) == [0, 20]


@pytest.mark.parametrize("start", [8, 10, 12, 14])
def test_a_set_is_found_wherever_it_lies_in_a_longer_query(archive, film, start):
    other = film.footage(21, 28)
    film(Path("clip.mp4"), clip := film.footage(20, 10))
    film(Path("show.mp4"), np.concatenate([other[: 5 * start], clip, other[5 * start :]]))
    archive.add("clip.mp4")
    first = archive.search("show.mp4")[0].matches[0]
    assert (Path(first.name).name, first.copy) == ("clip.mp4", True)
    np.testing.assert_allclose([first.start, first.end], [0, 10], atol=1)


def test_duplicates_are_grouped_but_not_through_a_compilation(archive, film):
    assert archive.duplicates() == []
    shutil.copy("videos/0.mp4", "videos/same.mp4")
    film(Path("videos/trimmed.mp4"), film.footage(0, 6)[5:])
    film(Path("videos/darker.mp4"), np.uint8(film.footage(9, 40) * 0.97))
    film(Path("videos/all.mp4"), np.concatenate([film.footage(seed, 6) for seed in range(4)]))
    archive.update()
    groups = sorted(sorted(names(group)) for group in archive.duplicates())
    assert groups == [["0.mp4", "same.mp4", "trimmed.mp4"], ["darker.mp4", "long.mp4"]]


def test_copies_are_judged_alike_in_an_archive_of_one_or_two_files(here, sketcher, film):
    film(Path("copy.mp4"), np.uint8(film.footage(0, 6) * 0.97))
    tiny = Archive("tiny", sketcher)
    tiny.add("videos/0.mp4")
    answers = tiny.search(["copy.mp4", "videos/1.mp4"])
    assert [answer.matches[0].copy for answer in answers] == [True, False]
    assert answers[0].matches[0] == Archive("index").search("copy.mp4")[0].matches[0]
    tiny.add("videos/1.mp4")
    assert tiny.duplicates() == []
    tiny.remove("videos/1.mp4")
    tiny.add("copy.mp4")
    assert [sorted(names(group)) for group in tiny.duplicates()] == [["0.mp4", "copy.mp4"]]


def test_an_archive_that_grew_answers_as_one_built_at_once(here, sketcher, film, reads):
    grown, files = Archive("grown", sketcher), sorted(Path("videos").iterdir())
    for file in files:
        grown.add(file)
    assert reads == [(file.name, 0) for file in files]
    film(Path("other.mp4"), 30)
    ours, theirs = (each.search("other.mp4")[0].matches for each in (grown, Archive("index")))
    assert names(ours) == names(theirs)
    np.testing.assert_allclose(*([m.distance for m in each] for each in (ours, theirs)), atol=1e-4)


def test_short_codes_are_learned_again_as_the_archive_doubles(here, sketcher, monkeypatch, reads):
    monkeypatch.setattr(scanning, "FEW", 1)
    grown, learned = Archive("grown", sketcher), []
    for file in sorted(Path("videos").iterdir()):
        grown.add(file)
        with grown._file.reading() as catalogue:
            learned.append(catalogue.head.scanner)
            again = catalogue.scanner.encode(catalogue.windows(catalogue.keys()))
            assert np.unpackbits(again ^ catalogue.column("short_codes")).mean() < 1e-3
    assert [learned.index(key) for key in learned] == [0, 1, 1, 3, 4]  # at 2, 4, 8 and 27 windows
    assert len(reads) == 5


def test_fit_without_labels_gives_the_archives_encoder(here, tiny_network):
    Archive("two", features=tiny_network).add(["videos/0.mp4"])
    Archive("two").add(["videos/1.mp4"])
    files, index = ["videos/0.mp4", "videos/1.mp4"], spdjax.load("two")
    spdjax.fit(files, features=tiny_network).save("encoder")
    encoder = spdjax.load("encoder")
    np.testing.assert_array_equal(encoder.encode(files), index.codes)
    assert index.codes.shape == (2, 8)
    (again := spdjax.Index(encoder)).add(files)
    np.testing.assert_equal([again.ids, again.codes], [index.ids, index.codes])
    assert index.search(files, k=1)[1].ravel().tolist() == [str(here / file) for file in files]


@pytest.mark.parametrize("kind", ["matrices", "frames"])
def test_arrays_need_no_labels_and_no_network(tmp_path, rng, kind):
    labels = np.arange(30) % 3
    frames = rng.normal(size=(30, 40, 6)) * (1 + 3 * np.eye(6)[labels])[:, None] * 1e-6
    frames[29] = frames[2]
    sets = frames.mT @ frames if kind == "matrices" else frames
    np.savez(tmp_path / "sets.npz", X=sets)
    archive = Archive(tmp_path / "index")
    assert archive.add(tmp_path / "sets.npz").added == 30
    found = [int(a.matches[2].name.split("#")[1]) for a in archive.search(tmp_path / "sets.npz")]
    assert (labels[found] == labels).all()
    assert [names(group) for group in archive.duplicates()] == [["sets.npz#2", "sets.npz#29"]]

    collection = sets if kind == "matrices" else list(sets)
    index = spdjax.Index(spdjax.fit(collection))
    index.add(collection)
    assert (labels[index.search(collection, k=3)[1]] == labels[:, None]).all()


def test_ties_in_a_trained_models_codes_do_not_hide_the_right_clip(here, sketcher, film):
    for seed in range(8):
        film(Path("clips", "ab"[seed % 2], f"{seed}.mp4"), seed, 6)
    model = spdjax.fit(spdjax.data.load("clips", sketcher.preprocessing), bits=2)
    archive = Archive("trained", model)
    archive.add(["clips", "videos/long.mp4"])
    codes = model.encode(spdjax.data.load("clips", model.preprocessing))
    index = spdjax.load("trained")
    for answer, code in zip(archive.search("clips", k=9), codes, strict=True):
        assert (answer.matches[0].name, answer.matches[0].distance) == (answer.query, 0)
        assert index.codes[index.ids == answer.query] == code
        assert answer.label == Path(answer.query).parent.name
    film(Path("excerpt.mp4"), film.footage(9, 40)[100:115])
    assert archive.search("excerpt.mp4")[0].matches[0].start == pytest.approx(20, abs=1)
