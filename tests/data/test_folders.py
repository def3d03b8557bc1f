import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from spdjax import data

LABELS = ["cat", "cat", "dog", "dog"]


def assert_clean(sets, pixels):
    np.testing.assert_array_equal(sets.frames, pixels.reshape(-1, 20, 20), strict=True)
    assert sets.lengths.tolist() == [3] * 4
    assert sets.labels.tolist() == LABELS


def test_class_set_frame(clean, pixels):
    sets = data.load(clean)
    assert_clean(sets, pixels)
    assert sets.names[2] == str(clean / "dog" / "1")
    assert sets.is_train is None
    assert sets.preprocessing == data.Preprocessing(size=20)


def test_clutter_changes_nothing(clean, pixels, write_set):
    for folder in (clean, clean / "cat", clean / "cat" / "1"):
        for name in (".DS_Store", "._frame0.png", "._clip.mp4", "Thumbs.db", "notes.txt"):
            (folder / name).write_text("clutter")
    for masks in ("cat/1/masks", "cat/2/silhouettes", "dog/1/maps", "__MACOSX/cat/1", ".git/x"):
        write_set(clean / masks, pixels[0])
    Image.fromarray(pixels[0, 0]).save(clean / "dog" / "folder.jpg")
    np.save(clean / "dog" / "2" / "boxes.npy", np.ones((3, 4)))
    np.save(clean / "mean.npy", np.ones((3, 4)))
    (clean / "docs").mkdir()
    (clean / "docs" / "README.md").write_text("clutter")
    (clean / "dog/1/frame1.png").rename(clean / "dog/1/frame1 größer.PNG")
    assert_clean(data.load(clean), pixels)


def test_frames_beside_masks_in_folders_of_their_own(tmp_path, pixels, write_set):
    for row, label in enumerate(LABELS):
        write_set(tmp_path / label / str(row) / "images", pixels[row])
        write_set(tmp_path / label / str(row) / "masks", pixels[0])
    assert_clean(data.load(tmp_path), pixels)


def test_a_file_in_a_folder_of_its_own(tmp_path, pixels):
    for row, label in enumerate(LABELS):
        (tmp_path / label / str(row)).mkdir(parents=True)
        np.save(tmp_path / label / str(row) / "frames.npy", pixels[row])
    assert_clean(data.load(tmp_path), pixels)
    np.save(tmp_path / "loose.npy", pixels[0])
    assert len(data.load(tmp_path, labelled=False)) == 5


def test_classes_may_be_called_mask_and_train(clean):
    (clean / "cat").rename(clean / "mask")
    (clean / "dog").rename(clean / "train")
    sets = data.load(clean)
    assert sets.labels.tolist() == ["mask", "mask", "train", "train"]
    assert sets.is_train is None


def test_split_folders_inside_a_wrapper(clean, tmp_path):
    for side in ("Train", "val"):
        shutil.copytree(clean, tmp_path / "unpacked" / "data" / side)
    sets = data.load(tmp_path / "unpacked")
    assert sets.labels.tolist() == LABELS * 2
    assert sets.is_train.tolist() == [True] * 4 + [False] * 4


def test_labels_and_order(clean):
    (clean / "cat").rename(clean / "10")
    (clean / "dog").rename(clean / "9")
    assert data.load(clean).labels.tolist() == [9, 9, 10, 10]
    (clean / "9").rename(clean / unicodedata.normalize("NFD", "café"))
    assert data.load(clean).labels.tolist() == ["10", "10", "café", "café"]


def test_parts_of_a_folder_have_no_labels(clean, pixels):
    assert data.load(clean / "cat").labels is None
    sets = data.load([clean / "dog" / "2", clean / "cat"])
    np.testing.assert_array_equal(sets.frames, pixels[[3, 0, 1]].reshape(-1, 20, 20))


def test_empty_sets_and_classes_are_named(clean):
    (clean / "bird").mkdir()
    with pytest.raises(ValueError, match="bird holds no pictures"):
        data.load(clean)
    (clean / "bird").rename(clean / "cat" / "3")
    (clean / "cat" / "3" / "notes.txt").touch()
    with pytest.raises(ValueError, match="3 holds no pictures"):
        data.load(clean)


def test_sets_at_different_depths_are_ambiguous_unless_unlabelled(clean, pixels, write_set):
    write_set(clean / "dog" / "more" / "3", pixels[0])
    with pytest.raises(ValueError, match=r"ambiguous: .*more.3 and"):
        data.load(clean)
    sets = data.load(clean, labelled=False)
    assert (len(sets), sets.labels) == (5, None)


@pytest.mark.parametrize("count", [2, 9])
def test_loose_pictures_beside_classes_are_ambiguous(clean, pixels, write_set, count):
    write_set(clean, pixels.reshape(-1, 20, 20)[:count])
    with pytest.raises(ValueError, match=r"loose pictures, such as frame0\.png"):
        data.load(clean)


def test_two_levels_that_could_be_classes_are_ambiguous(clean, tmp_path):
    shutil.copytree(clean, tmp_path / "others")
    with pytest.raises(ValueError, match="could be its class"):
        data.load(tmp_path)


def test_links_are_followed_but_not_in_circles(clean, pixels, tmp_path):
    (clean / "dog").rename(tmp_path / "elsewhere")
    (clean / "dog").symlink_to(tmp_path / "elsewhere")
    assert_clean(data.load(clean), pixels)
    (clean / "cat" / "loop").symlink_to(clean)
    with pytest.raises(ValueError, match="loop is a link"):
        data.load(clean)


def test_paths_without_sets(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        data.load(tmp_path / "absent")
    (tmp_path / "notes.pdf").touch()
    with pytest.raises(ValueError, match="expected a folder"):
        data.load(tmp_path / "notes.pdf")
    with pytest.raises(ValueError, match="holds no pictures"):
        data.load(tmp_path)


def test_classes_may_have_the_names_of_frames_and_masks(clean):
    shutil.copytree(clean / "cat", clean / "color")
    shutil.copytree(clean / "cat", clean / "depth")
    assert set(data.load(clean).labels) == {"cat", "color", "depth", "dog"}


def test_masks_beside_clips_are_no_set(tmp_path, pixels, write_set, write_video):
    write_video(tmp_path / "cat" / "1.mp4", pixels[0])
    write_set(tmp_path / "cat" / "masks", pixels[1])
    assert len(data.load(tmp_path)) == 1


def test_other_pictures_below_a_set_are_not_taken_for_its_masks(tmp_path, pixels, write_set):
    write_set(tmp_path, pixels[0])
    trip = write_set(tmp_path / "trip", pixels[1, :2])
    assert len(data.load(tmp_path)) == 1  # they have the names of its frames
    (trip / "frame0.png").rename(trip / "beach.png")
    with pytest.raises(ValueError, match=r"loose pictures.*trip"):
        data.load(tmp_path)


def test_a_link_to_a_missing_set_is_named(clean):
    (clean / "cat" / "3").symlink_to("unplugged")
    with pytest.raises(ValueError, match="3 is a link to nothing"):
        data.load(clean)


def test_each_of_several_paths_is_read_as_it_is_alone(clean, pixels, tmp_path):
    np.savez(tmp_path / "two.npz", frames=pixels[:2], labels=[7, 8])
    sets = data.load([clean, clean / "dog" / "1", tmp_path / "two.npz"])
    assert sets.labels.tolist() == [*LABELS, "", "7", "8"]
    assert sets.names[-1].endswith("two.npz#1")
    np.testing.assert_array_equal(sets.frames, np.concatenate(pixels[[0, 1, 2, 3, 2, 0, 1]]))
