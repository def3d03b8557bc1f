"""Readers for the files that collections of vectors are published in."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from jaxtyping import Num

from spdjax.storage import PathLike

_VECS = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_IDX = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
HDF5_SUFFIXES = (".hdf5", ".h5")


def read_vectors(path: PathLike, dataset: str = "train") -> Num[np.ndarray, "rows columns"]:
    """The rows of an fvecs, bvecs, ivecs, npy, IDX (also gzipped) or HDF5 file, in its own type.

    The first four kinds stay on disk, read-only. `dataset` names the array in an HDF5 file. Those
    of ann-benchmarks hold "train", "test" and "neighbors". Images are flattened.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        if suffix in _VECS:
            array = _vecs(path, np.dtype(_VECS[suffix]))
        elif suffix == ".npy":
            array = np.lib.format.open_memmap(path, "r")
        elif suffix in HDF5_SUFFIXES:
            array = _hdf5(path, dataset)
        else:
            array = _idx(
                gzip.decompress(path.read_bytes()) if suffix == ".gz" else path.read_bytes()
            )
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(f"cannot read vectors from {path}: {error}") from error
    if array.dtype.kind not in "biuf" or array.ndim < 2:
        raise ValueError(f"{path} holds {array.dtype} of shape {array.shape}, not rows of numbers")
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _vecs(path: Path, dtype: np.dtype) -> np.ndarray:
    """Each row is its length, as a 32-bit integer, and then its values."""
    size = path.stat().st_size
    columns = int(np.fromfile(path, "<i4", count=1).sum())
    if columns < 1 or size % (4 + columns * dtype.itemsize):
        raise ValueError(
            f"its {size} bytes are no whole number of rows of {columns} {dtype} values, so it is "
            "cut short or has the wrong extension"
        )
    rows = np.memmap(path, [("length", "<i4"), ("values", dtype, (columns,))], "r")
    lengths = rows["length"]
    for row in np.flatnonzero(lengths != columns)[:1]:
        raise ValueError(f"row 0 has {columns} values, but row {row} has {lengths[row]}")
    return rows["values"]


def _hdf5(path: Path, dataset: str) -> np.ndarray:
    import h5py

    with h5py.File(path) as file:
        if not isinstance(file.get(dataset), h5py.Dataset):
            raise ValueError(f"it has no array {dataset!r}, only {sorted(file)}")
        return np.asarray(file[dataset])


def _idx(content: bytes) -> np.ndarray:
    """The file has two zero bytes, the type, the number of axes, their lengths and the values."""
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _IDX:
        raise ValueError("it is not an fvecs, bvecs, ivecs, npy, IDX or HDF5 file")
    dtype, axes = np.dtype(_IDX[content[2]]), content[3]
    shape = np.frombuffer(content, ">u4", axes, 4).tolist()
    body = memoryview(content)[4 + 4 * axes :]
    if len(body) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"its {len(body)} bytes of values do not fill the shape {tuple(shape)}")
    return np.frombuffer(body, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
