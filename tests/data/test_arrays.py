import h5py
import numpy as np
import pytest
from scipy.io import savemat

from spdjax import data
from spdjax.data import training
from spdjax.data.arrays import variables

LABELS = np.array([1, 1, 2, 2, 3])


@pytest.fixture
def spd(rng):
    frames = rng.normal(size=(5, 9, 4))
    return np.float32(frames.mT @ frames)


@pytest.fixture
def ragged(rng):
    return [np.float32(rng.normal(size=(length, 4))) for length in (3, 4, 7, 2, 5)]


def cell(arrays):
    cells = np.empty(len(arrays), object)
    for row, array in enumerate(arrays):
        cells[row] = array
    return cells


def save_v73(path, variables):
    """Write what MATLAB's `save -v7.3` does: HDF5 with reversed axes, after a 512-byte header."""

    def write(group, name, value):
        if isinstance(value, dict):
            inner = group.create_group(name)
            return [write(inner, *field) for field in value.items()]
        if isinstance(value, str):
            group[name] = np.uint16([[ord(letter)] for letter in value])
            group[name].attrs["MATLAB_class"] = np.bytes_("char")
        elif value.dtype == object:
            refs = group.file.require_group("#refs#")
            links = [[write(refs, str(len(refs)), item).ref] for item in value]
            group.create_dataset(name, data=links, dtype=h5py.ref_dtype)
        else:
            group[name] = np.atleast_2d(value).T
        return group[name]

    with h5py.File(path, "w", userblock_size=512) as file:
        for item in variables.items():
            write(file, *item)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


matlab = pytest.mark.parametrize("save", [savemat, save_v73])


def test_frames_with_offsets(tmp_path, pixels):
    frames = pixels.reshape(-1, 20, 20)
    columns = {"labels": ["a", "b", "a"], "is_train": [True, False, True], "names": list("xyz")}
    np.savez(tmp_path / "any.npz", frames=frames, offsets=[0, 2, 7, 12], **columns)
    sets = data.load(tmp_path)
    np.testing.assert_array_equal(sets[1], frames[2:7], strict=True)
    assert (sets.labels.tolist(), sets.is_train.tolist()) == (columns["labels"], [1, 0, 1])
    assert sets.names[1].endswith("any.npz#y")


def test_pictures_in_arrays_are_reduced_only_on_request(tmp_path, pixels, write_set):
    frames = pixels[0, :, :8, :10]
    np.save(tmp_path / "clip.npy", frames)
    assert data.load(tmp_path / "clip.npy").preprocessing.size == (8, 10)
    settings = data.Preprocessing(size=4, equalize=True)
    expected = data.load(write_set(tmp_path / "set", frames), settings).frames
    np.testing.assert_array_equal(data.load(tmp_path / "clip.npy", settings).frames, expected)


def test_stacks(tmp_path, spd):
    np.save(tmp_path / "matrices.npy", spd)
    np.testing.assert_array_equal(data.load(tmp_path / "matrices.npy").matrices, spd)
    np.savez(
        tmp_path / "halves.npz",
        X_train=spd[:3, :3],
        y_train=LABELS[:3],
        X_test=spd[3:, :3],
        y_test=LABELS[3:],
    )
    sets = data.load(tmp_path / "halves.npz")
    np.testing.assert_array_equal(sets[4], spd[4, :3])
    assert (sets.labels.tolist(), sets.is_train.sum()) == (LABELS.tolist(), 3)


@matlab
def test_a_struct_with_trials_last_and_indices_from_one(tmp_path, spd, save):
    fields = {
        "data": np.moveaxis(spd, 0, -1),
        "labels": LABELS * 1.0,
        "idxTraining": np.array([1.0, 5]),
    }
    save(tmp_path / "any.mat", {"study": fields | {"chanList": cell(["Fz", "Cz", "C3", "C4"])}})
    sets = data.load(tmp_path / "any.mat")
    np.testing.assert_array_equal(sets.matrices, spd)
    np.testing.assert_array_equal(sets.labels, LABELS, strict=True)
    assert sets.is_train.tolist() == [True, False, False, False, True]


@matlab
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_cells_of_frames_in_rows_or_columns(tmp_path, ragged, save, turn):
    labels = ["up", "down", "up", "up", "é"]
    save(tmp_path / "any.mat", {"sets": cell([*map(turn, ragged)]), "labels": cell(labels)})
    sets = data.load(tmp_path / "any.mat")
    np.testing.assert_array_equal(sets.frames, np.concatenate(ragged))
    assert sets.labels.tolist() == labels


def test_matlab_sets_of_one_shape_need_the_frames_axis(tmp_path, spd):
    savemat(tmp_path / "any.mat", {"train": cell(spd[:3, :3]), "test": cell(spd[3:, :3])})
    with pytest.raises(ValueError, match="could hold 3 frames or 4"):
        data.load(tmp_path)
    sets = data.load(tmp_path, data.Preprocessing(frames_axis="last"))
    np.testing.assert_array_equal(sets[4], spd[4, :3].T)
    assert sets.labels is None


def test_the_published_eth80_file(tmp_path, rng):
    halves = rng.random((2, 40, 9, 41))
    save_v73(tmp_path / "any.mat", {"ETH_train": cell(halves[0]), "ETH_test": cell(halves[1])})
    train, test = data.load(tmp_path).split()
    np.testing.assert_allclose(test[7], halves[1, 7].T, rtol=1e-6)
    assert train.labels.tolist() == test.labels.tolist() == np.arange(8).repeat(5).tolist()


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat"])
def test_a_file_for_each_set(tmp_path, ragged, suffix):
    save = {
        "npy": np.save,
        "npz": np.savez,
        "mat": lambda path, x: savemat(path, {"f": x, "fps": 25}),
    }
    for row, (frames, label) in enumerate(zip(ragged, LABELS, strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        save[suffix](tmp_path / str(label) / f"{row}.{suffix}", frames)
    sets = data.load(tmp_path)
    np.testing.assert_array_equal(sets.frames, np.concatenate(ragged))
    np.testing.assert_array_equal(sets.labels, LABELS)
    query = data.load(tmp_path / "2" / f"2.{suffix}", sets.preprocessing)
    np.testing.assert_array_equal(query.frames, ragged[2])


def test_huangs_afew_layout_with_and_without_its_index(tmp_path, spd):
    sides = ["train", "train", "train", "val", "val"]
    names = [
        f"{side}/{label}/{row}_1.mat"
        for row, (side, label) in enumerate(zip(sides, LABELS, strict=True))
    ]
    for name, matrix in zip(names, spd, strict=True):
        (tmp_path / "faces" / name).parent.mkdir(parents=True, exist_ok=True)
        savemat(tmp_path / "faces" / name, {"Y1": matrix})
    sets = data.load(tmp_path)
    np.testing.assert_array_equal(sets.matrices, spd)
    assert (sets.labels.tolist(), sets.is_train.sum()) == (LABELS.tolist(), 3)

    listed = cell([name.replace("/", "\\") for name in names[::-1]])
    index = {"name": listed, "label": LABELS[::-1], "set": [2, 2, 1, 1, 1]}
    savemat(tmp_path / "any.mat", {"spd_train": {"spdDir": ".\\stale", "spd": index}})
    for path in (tmp_path, tmp_path / "any.mat"):
        sets = data.load(path)
        np.testing.assert_array_equal(sets.matrices, spd[::-1])
        assert (sets.labels[0], sets.is_train[0], sets.is_train[-1]) == (3, False, True)
    (tmp_path / "faces" / names[-1]).unlink()
    with pytest.raises(FileNotFoundError, match="index of 5 files"):
        data.load(tmp_path)


def test_brookss_afew_layout(tmp_path, spd):
    for side in ("train", "val"):
        (tmp_path / "afew" / side).mkdir(parents=True)
        for row, (matrix, label) in enumerate(zip(spd, LABELS, strict=True)):
            np.save(tmp_path / "afew" / side / f"{row}_7_{label}.npy", matrix + 0j)
    train, test = data.load(tmp_path).split()
    np.testing.assert_array_equal(train.matrices, spd)
    np.testing.assert_array_equal(test.labels, LABELS)


def test_numbered_files_are_not_taken_for_labels(tmp_path, ragged):
    (tmp_path / "train").mkdir()
    for row, frames in enumerate(ragged):
        np.save(tmp_path / "train" / f"clip_{row}.npy", frames)
    assert data.load(tmp_path).labels is None


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x * np.nan, "NaN"),
        (lambda x: -x, "not positive"),
        (np.triu, "not a symmetric"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x[:3, :3], "shape"),
    ],
)
def test_a_bad_matrix_is_named(tmp_path, spd, spoil, message):
    for row, matrix in enumerate(spd):
        np.save(tmp_path / f"m{row}.npy", spoil(matrix) if row == 3 else matrix)
    with pytest.raises(ValueError, match=rf"m3\.npy.*{message}"):
        data.load(tmp_path)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"a": np.eye(3), "b": np.eye(3)}, "ambiguous: it holds a, b"),
        ({"labels": LABELS}, "no frames or matrices"),
        ({"x": np.ones((4, 2, 3)), "labels": LABELS}, "4 sets in `x`, but 5 labels"),
        ({"x": np.ones((4, 3)), "offsets": [0, 9]}, "offsets"),
        ({"x": np.ones((4, 3)), "offsets": [0, 3, 1, 4]}, "#1 has no frames"),
        ({"x": np.ones((5, 2, 3)), "labels": [1, 2, np.nan, 1, 2]}, "label 2 .* missing"),
        ({"x": cell([np.ones((2, 3))])}, "Python objects"),
        ({"x": np.ones((2, 5000))}, "limit is 4,096"),
    ],
)
def test_unusable_archives(tmp_path, variables, message):
    np.savez(tmp_path / "bad.npz", **variables)
    with pytest.raises(ValueError, match=message):
        data.load(tmp_path)


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat"])
@pytest.mark.parametrize("kept", [0, 3, 150, 300])
def test_cut_files_are_named(tmp_path, spd, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    {"npy": np.save, "npz": np.savez, "mat": lambda p, x: savemat(p, {"x": x})}[suffix](path, spd)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=rf"cannot read .*cut\.{suffix}"):
        data.load(path)


@pytest.mark.parametrize(
    ("name", "count", "features", "classes", "training"),
    [
        ("fpha", 1175, 63, 45, 600),
        ("hockey", 1000, 400, 2, 800),
        ("eth80", 80, 400, 8, None),
        ("eth80_20x20", 80, 400, 8, 40),
        ("eeg", 576, 22, 4, 288),
    ],
)
def test_real_data(real_data, name, count, features, classes, training):
    sets = data.load(real_data / name)
    assert (len(sets), sets.features, len(set(sets.labels))) == (count, features, classes)
    assert training == (None if sets.is_train is None else sets.is_train.sum())


def test_a_query_file_is_read_as_the_training_files_were(tmp_path, rng):
    skeletons = rng.normal(size=(2, 9, 5, 3))  # frames of five joints
    files = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for file, frames in zip(files, skeletons, strict=True):
        np.save(file, frames)
    training = data.load(tmp_path)
    assert training.lengths.tolist() == data.load(files).lengths.tolist() == [9, 9]
    np.testing.assert_array_equal(data.load(files[1], training.preprocessing).frames, training[1])


@pytest.mark.parametrize("form", ["joined", "padded", "masked"])
def test_lengths_and_masks_leave_no_padding_in_a_set(tmp_path, rng, form):
    padded, lengths = rng.normal(size=(3, 6, 4)).astype(np.float32), np.array([6, 2, 5])
    mask = np.arange(6) < lengths[:, None]
    extent = {"mask": mask} if form == "masked" else {"lengths": lengths}
    np.savez(tmp_path / "sets.npz", frames=padded[mask] if form == "joined" else padded, **extent)
    sets = data.load(tmp_path / "sets.npz")
    np.testing.assert_array_equal(sets.lengths, lengths)
    np.testing.assert_array_equal(sets.frames, padded[mask])


def test_big_endian_matrices_and_labels_of_bytes(tmp_path):
    matrices = np.array([np.eye(3), 2 * np.eye(3)], ">f8")
    np.savez(tmp_path / "sets.npz", X=matrices, y=["é".encode(), b"b"])
    sets = data.load(tmp_path / "sets.npz")
    np.testing.assert_array_equal(sets.matrices, matrices)
    assert sets.labels.tolist() == ["é", "b"]
    with pytest.raises(TypeError, match=r"expected a data\.Preprocessing"):
        data.load(tmp_path / "sets.npz", 20)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1"])
def test_small_npy_files_are_read_as_numpy_reads_them(tmp_path, rng, dtype, order):
    path, values = tmp_path / "set.npy", np.asarray(rng.integers(99, size=(3, 5)), dtype, order)
    np.save(path, values)
    np.testing.assert_array_equal(variables.read_variables(path)["data"], values, strict=True)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"set\.npy: it is damaged"):
        data.load(path)


def test_only_a_large_stack_of_matrices_stays_on_disk(tmp_path, monkeypatch):
    np.save(tmp_path / "stack.npy", np.tile(np.eye(3, dtype=np.float32), (4, 1, 1)))
    assert data.load(tmp_path / "stack.npy").matrices.flags.writeable
    monkeypatch.setattr(variables, "MAPPED_BYTES", 0)
    assert not data.load(tmp_path / "stack.npy").matrices.flags.writeable


def test_files_in_a_list_keep_their_splits_and_negative_labels(tmp_path, rng):
    sets = rng.normal(size=(3, 5, 4))
    np.savez(split := tmp_path / "split.npz", X=sets, is_train=[1, 1, 0])
    assert data.load([split, split]).is_train.tolist() == [True, True, False] * 2
    np.savez(signed := tmp_path / "signed.npz", X=sets, y=[-1, 1, -1])
    assert data.load([signed, signed]).labels.tolist() == [-1, 1, -1] * 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("layout", ["eth80", "cells", "one set"])
@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_each_file_in_a_list_has_its_own_frames_axis(tmp_path, rng, layout, suffix, order):
    lengths = {"eth80": [41] * 80, "cells": [3, 7], "one set": [3]}[layout]
    sets = [np.float32(rng.normal(size=(length, 4))) for length in lengths]
    columns = cell([frames.T for frames in sets])
    halves = {"ETH_train": columns[:40], "ETH_test": columns[40:]}
    savemat(tmp_path / "a.mat", halves if layout == "eth80" else {"sets": columns})
    square = np.float32(rng.normal(size=(4, 4)))  # its shape would fit along either axis
    np.save(tmp_path / "b.npy", square)
    np.savez(tmp_path / "b.npz", frames=square, offsets=[0, 4])

    paths = [tmp_path / "a.mat", tmp_path / f"b.{suffix}"][::order]
    expected = np.concatenate([np.concatenate(sets), square][::order])
    loaded = data.load(paths)
    np.testing.assert_array_equal(loaded.frames, expected)
    np.testing.assert_array_equal(data.load(paths, loaded.preprocessing).frames, expected)


def test_numpy_files_keep_their_frames_axis_in_a_folder_of_matlab_files(tmp_path, ragged):
    savemat(tmp_path / "0.mat", {"frames": ragged[0].T})
    np.save(tmp_path / "1.npy", ragged[1])
    savemat(tmp_path / "2.mat", {"frames": ragged[2].T})
    np.testing.assert_array_equal(data.load(tmp_path).frames, np.concatenate(ragged[:3]))


def test_offsets_in_one_file_do_not_overrule_the_frames_axis_of_another(tmp_path, ragged):
    np.savez(tmp_path / "a.npz", frames=ragged[0], offsets=[0, 3])
    np.save(tmp_path / "b.npy", ragged[1].T)
    settings = data.Preprocessing(frames_axis="last")
    sets = data.load([tmp_path / "a.npz", tmp_path / "b.npy"], settings)
    np.testing.assert_array_equal(sets.frames, np.concatenate(ragged[:2]))


def test_a_network_does_not_ignore_the_frames_axis(tmp_path):
    pictures = np.zeros((2, 28, 28, 5), np.uint8)
    np.savez(tmp_path / "a.npz", frames=pictures, labels=[0, 1])
    found, is_train = training.find_training(tmp_path / "a.npz")
    settings = data.Preprocessing(frames_axis="last")
    with pytest.raises(ValueError, match="frames first"):
        training.read_training(found, is_train, settings, "dinov2-small", False, print)
