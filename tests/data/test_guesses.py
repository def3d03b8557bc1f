"""No rule of thumb may drop or mislabel data, and what is passed over is told."""

import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from spdjax import data
from spdjax.data.finding import list_sets

SETS = np.arange(60, dtype=np.float32).reshape(4, 5, 3)


def notes_on(path):
    notes = []
    return data.load(path, note=notes.append), "\n".join(notes)


@pytest.mark.parametrize(
    "name", ["segment_01", "seg", "road_map", "depth", "annotated", "thumbs_up"]
)
def test_a_set_beside_a_clip_is_kept_whatever_its_name(
    tmp_path, pixels, write_set, write_video, name
):
    write_video(tmp_path / "cat" / "a.mp4", pixels[0])
    write_set(tmp_path / "cat" / name, pixels[1])
    write_set(tmp_path / "cat" / "take_02", pixels[2])
    assert data.load(tmp_path).labels.tolist() == ["cat"] * 3


def test_two_classes_may_be_called_color_and_depth(clean):
    (clean / "cat").rename(clean / "color")
    (clean / "dog").rename(clean / "depth")
    assert data.load(clean).labels.tolist() == ["color", "color", "depth", "depth"]


def test_depth_is_passed_over_only_beside_the_one_folder_of_frames(tmp_path, pixels, write_set):
    for name, frames in zip(["color", "depth"], pixels, strict=False):
        write_set(tmp_path / "cat" / name, frames)
    assert len(data.load(tmp_path)) == 1
    write_set(tmp_path / "cat" / "night", pixels[2])
    assert data.load(tmp_path).labels.tolist() == ["cat"] * 3


def test_a_folder_is_not_masks_for_having_as_many_pictures(tmp_path, pixels, write_set):
    write_set(tmp_path, pixels[0])
    for file in [*write_set(tmp_path / "trip", pixels[1]).iterdir()]:
        file.rename(file.with_name(f"beach {file.name}"))
    with pytest.raises(ValueError, match="loose pictures"):
        data.load(tmp_path)


def test_two_pictures_do_not_hide_many_arrays(tmp_path, pixels, write_set):
    write_set(tmp_path, pixels[0, :2])
    for number, frames in enumerate(SETS):
        np.save(tmp_path / f"{number}.npy", frames)
    with pytest.raises(ValueError, match="loose pictures"):
        data.load(tmp_path)


@pytest.mark.parametrize("folders", ["train test extra", "a/cat a/dog b/cat b/dog"])
def test_folders_that_could_mean_two_things(tmp_path, folders):
    for folder in folders.split():
        (tmp_path / folder).mkdir(parents=True)
        np.save(tmp_path / folder / "set.npy", SETS[0])
    with pytest.raises(ValueError, match="labels are ambiguous"):
        data.load(tmp_path)


def test_what_is_passed_over_is_told(clean, pixels, write_set):
    write_set(clean / "cat" / "1" / "masks", pixels[0])
    Image.fromarray(pixels[0, 0]).save(clean / "dog" / "cover.jpg")
    for name in ("a.cr2", "b.cr2"):
        (clean / "dog" / name).touch()
    sets, notes = notes_on(clean)
    assert len(sets) == 4
    assert all(part in notes for part in ("masks, which", "cover.jpg, which", "a.cr2", "1 more"))


def test_bad_entries_are_refused_or_reported(clean):
    (clean / "St. Bernard").symlink_to("unplugged")
    (clean / "cat" / "3").mkdir()
    with pytest.raises(ValueError, match=r"St\. Bernard is a link to nothing"):
        data.load(clean)
    bad = []
    assert len(list_sets(clean, bad=lambda path, _: bad.append(path.name))) == 4
    assert bad == ["St. Bernard", "3"]


def test_groups_and_missing_labels_in_a_manifest(clean):
    (clean / "list.csv").write_text("path,label,group,check\ncat/1,a,x,valid\ndog/1,b,y,valid\n")
    sets = data.load(clean / "list.csv")
    assert (sets.take([1]).groups.tolist(), sets.is_train) == (["y"], None)
    for gap in ("NA", "<NA>", "nan", "\\N", "null", "None"):
        (clean / "list.csv").write_text(f"path,label\ncat/1,a\ndog/1,{gap}\n")
        with pytest.raises(ValueError, match="line 3: the label is missing"):
            data.load(clean / "list.csv")


def test_only_the_documented_variables_count(tmp_path):
    stray = dict.fromkeys(["classes", "pos_y", "y2", "valid", "is_valid", "is_eval"], (0, 1, 1, 0))
    np.savez(tmp_path / "a.npz", frames=SETS, **stray)
    sets, notes = notes_on(tmp_path / "a.npz")
    assert (len(sets), sets.labels, sets.is_train) == (4, None, None)
    assert "a.npz#classes" in notes and "5 more" in notes


def test_all_held_out_parts_are_kept(tmp_path):
    np.savez(tmp_path / "rows.npz", X=SETS, val_idx=[1], test_idx=[3])
    assert data.load(tmp_path / "rows.npz").is_train.tolist() == [True, False, True, False]
    np.savez(tmp_path / "parts.npz", X_val=SETS[:1], X_train=SETS[1:3], X_test=SETS[3:])
    assert data.load(tmp_path / "parts.npz").is_train.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"labels": np.eye(4)}, "one row or column"),
        ({"labels": ["a", "NA", "b", "a"]}, "lacks label 1"),
        ({"labels": [0, 1, 2]}, "4 sets in `X`, but 3 labels"),
        ({"is_train": [1, 2, 1, 2]}, "only true and false"),
        ({"is_train": [True, False]}, "2 values for 4 sets"),
        ({"train_idx": [0, 1], "test_idx": [1, 2]}, "disagrees"),
        ({"lengths": [5, 5, 9, 5]}, "do not fit"),
    ],
)
def test_a_documented_variable_that_does_not_fit_is_refused(tmp_path, variables, message):
    np.savez(tmp_path / "a.npz", X=SETS, **variables)
    with pytest.raises(ValueError, match=message):
        data.load(tmp_path / "a.npz")


def test_files_of_many_sets_in_a_folder_are_not_one_set_each(tmp_path):
    for name in "ab":
        np.savez(tmp_path / name, X=SETS, y=[0, 1, 0, 1])
    with pytest.raises(ValueError, match="holds several sets"):
        data.load(tmp_path)


def test_a_blank_clip_does_not_make_matrices_of_square_clips(tmp_path, rng):
    clips = [np.zeros((6, 6)), *rng.normal(size=(5, 6, 6))]
    np.save(tmp_path / "clips.npy", clips)
    for sets in (data.as_sets(clips), data.load(tmp_path / "clips.npy")):
        assert sets.lengths.tolist() == [6] * 6


def test_matlab_files(tmp_path):
    savemat(tmp_path / "a.mat", {"X": np.array([[2, 1j], [-1j, 2]])})
    with pytest.raises(ValueError, match="complex"):
        data.load(tmp_path / "a.mat")
    savemat(tmp_path / "a.mat", {"X": SETS})
    with pytest.raises(ValueError, match="first axis or the last"):
        data.load(tmp_path / "a.mat", data.Preprocessing(frames_axis="first"))


def test_matlab_7_3_logicals_and_strings(tmp_path):
    flags, path = SETS[0] % 2, tmp_path / "a.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("X", data=np.uint8(flags.T)).attrs["MATLAB_class"] = np.bytes_(
            "logical"
        )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    settings = data.Preprocessing(frames_axis="first")
    np.testing.assert_array_equal(data.load(path, settings).frames, flags, strict=True)
    with h5py.File(path, "r+") as file:
        file["labels"] = np.uint32([[0xDD000000, 2, 1, 1, 1, 1]])
        file["labels"].attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=3)
    with pytest.raises(ValueError, match=r"`labels` .* is a MATLAB object"):
        data.load(path, settings)


def test_input_past_a_limit_is_refused_before_it_is_read(tmp_path, pixels):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10, 60_000_000)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as file, file.open("X.npy", "w") as array:
        np.lib.format.write_array_header_1_0(array, header)
    with pytest.raises(ValueError, match="unpacks to 2,400 MB, and the limit"):
        data.load(tmp_path / "a.npz")
    np.save(tmp_path / "a.npy", pixels)
    for features in (None, np.asarray):
        with pytest.raises(ValueError, match="the limit is"):
            data.load(tmp_path / "a.npy", data.Preprocessing(size=20_000), features=features)
    (tmp_path / "deep" / ("a/" * 70)).mkdir(parents=True)
    with pytest.raises(ValueError, match="limit of 64 folders"):
        data.load(tmp_path / "deep")
