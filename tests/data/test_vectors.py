import gzip
import struct

import h5py
import numpy as np
import pytest

from spdjax.data.vectors import read_vectors

X = np.arange(0, 240, 10).reshape(4, 6)


def vecs(code):
    return b"".join(struct.pack(f"<i6{code}", 6, *row) for row in X)


def idx(type_code, code):
    return struct.pack(f">4B3I24{code}", 0, 0, type_code, 3, 4, 2, 3, *X.ravel())


@pytest.mark.parametrize(
    ("name", "content", "dtype"),
    [
        ("a.fvecs", vecs("f"), np.float32),
        ("a.ivecs", vecs("i"), np.int32),
        ("A.BVECS", vecs("B"), np.uint8),
        ("images-idx3-ubyte", idx(0x08, "B"), np.uint8),
        ("images.idx3-ubyte", idx(0x0B, "h"), np.int16),
        ("images-idx3-float.gz", gzip.compress(idx(0x0D, "f"), mtime=0), np.float32),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_binary_formats(tmp_path, name, content, dtype):
    (tmp_path / name).write_bytes(content)
    np.testing.assert_array_equal(read_vectors(tmp_path / name), X.astype(dtype), strict=True)
    (tmp_path / name).write_bytes(content[:-3])
    with pytest.raises(ValueError, match=name):
        read_vectors(tmp_path / name)


def test_npy_images_are_flattened_and_stay_on_disk(tmp_path):
    np.save(tmp_path / "a.npy", X.reshape(4, 2, 3))
    found = read_vectors(tmp_path / "a.npy")
    np.testing.assert_array_equal(found, X)
    assert isinstance(found, np.memmap) and not found.flags.writeable


def test_hdf5_arrays_are_chosen_by_name(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.update(train=X, test=X[:2])
    np.testing.assert_array_equal(read_vectors(tmp_path / "a.hdf5"), X)
    np.testing.assert_array_equal(read_vectors(tmp_path / "a.hdf5", "test"), X[:2])
    with pytest.raises(ValueError, match=r"no array 'base', only \['test', 'train'\]"):
        read_vectors(tmp_path / "a.hdf5", "base")


@pytest.mark.parametrize("name", ["a.fvecs", "a.npy", "a.h5", "a.gz", "a.csv"])
@pytest.mark.parametrize("content", [b"", b"1,2,3\n4,5,6\n"])
def test_foreign_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        read_vectors(tmp_path / name)


def test_rows_of_other_lengths_are_refused(tmp_path):
    middle = struct.pack("<i2f", 2, 0, 0) + struct.pack("<i3f", 3, 0, 0, 0)
    (tmp_path / "a.fvecs").write_bytes(vecs("f") + middle + vecs("f"))
    with pytest.raises(ValueError, match="row 4 has 2"):
        read_vectors(tmp_path / "a.fvecs")


@pytest.mark.parametrize("array", [np.array([[{}]]), np.array([["a"]]), np.arange(3)])
def test_npy_must_hold_rows_of_numbers(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=r"a\.npy"):
        read_vectors(tmp_path / "a.npy")


def test_sift_sample(real_data):
    assert read_vectors(real_data / "sift/base.bvecs").shape == (10_000, 128)
    norms = np.linalg.norm(read_vectors(real_data / "sift/query.fvecs"), axis=1)
    np.testing.assert_allclose(norms, 512, rtol=0.02)
