"""The variables in NumPy and MATLAB files. Nothing is unpickled."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from spdjax.data.sources import is_matlab

Variable = np.ndarray | list[np.ndarray]

MAPPED_BYTES = 2**24  # a larger .npy file is memory-mapped, which keeps a file handle open
OPAQUE = np.empty(0)  # stands for a MATLAB object or a sparse matrix, which cannot be read
_ANY_FILE_BYTES = 2**28  # any file may unpack to an array of this size
_MOST_PACKING, _MOST_PICTURE_PACKING = 50, 500  # a larger array may be this many times its file
_MATLAB_TYPES = {"double": np.float64, "single": np.float32, "uint8": np.uint8}
_DAMAGE = (OSError, ValueError, EOFError, TypeError, LookupError, zipfile.BadZipFile, zlib.error)


class _TooLarge(Exception):
    pass


def read_variables(path: str | Path) -> dict[str, Variable]:
    """Arrays by name. A struct's fields are `struct.field`, and a cell of arrays is a list."""
    with open(path, "rb") as file:  # noqa: PTH123 (a missing file is not a damaged one)
        try:
            size = os.fstat(file.fileno()).st_size
            return _matlab(file, size) if is_matlab(path) else _numpy(file, size)
        except _TooLarge as error:
            raise ValueError(f"cannot read {path}: {error}") from None
        except _DAMAGE as error:
            cause = f"it is damaged ({error})"
            if re.search("pickle|Python objects", str(error)):  # NumPy's advice is to unpickle it
                cause = "it holds Python objects, or is not a NumPy file: save plain arrays"
            raise ValueError(f"cannot read {path}: {cause}") from error


def _check_packing(name: str, shape: tuple[int, ...], dtype: Any, file_size: int) -> None:
    """Refuse, before it is unpacked, an array that would fill the memory from a small file."""
    unpacked = math.prod(shape) * np.dtype(dtype).itemsize
    most = _MOST_PICTURE_PACKING if dtype == np.uint8 and len(shape) > 2 else _MOST_PACKING
    if unpacked > max(_ANY_FILE_BYTES, most * file_size):
        raise _TooLarge(
            f"`{name}`, of shape {shape}, unpacks to {unpacked / 1e6:,.0f} MB, and the limit is "
            f"{most} times the size of the file. If it is meant to, save it without compression"
        )


def _numpy(file: BinaryIO, size: int) -> dict[str, Variable]:
    loaded = np.load(file) if size < MAPPED_BYTES else np.load(file.name, mmap_mode="r")
    if isinstance(loaded, np.ndarray):
        return dict(_flatten("data", loaded))
    with loaded:
        for member in loaded.zip.namelist():
            with loaded.zip.open(member) as array, suppress(ValueError):  # reported on loading
                old = npy.read_magic(array) == (1, 0)
                header = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(array)
                _check_packing(member.removesuffix(".npy"), header[0], header[2], size)
        return dict(_flatten("", dict(loaded)))


def _matlab(file: BinaryIO, size: int) -> dict[str, Variable]:
    from scipy.io import matlab

    # SciPy makes many small reads and seeks, which are cheaper in memory.
    source = io.BytesIO(file.read()) if size < MAPPED_BYTES else file
    try:
        version = matlab.matfile_version(source)[0]
    except (matlab.MatReadError, IndexError) as error:
        raise ValueError("it has no MATLAB header") from error
    if version == 2:
        import h5py

        with h5py.File(file.name) as opened:
            return dict(_flatten("", _hdf5(opened, size)))
    if size > _ANY_FILE_BYTES / 8 / 1024:  # zlib packs no better than 1,024 to 1
        for name, shape, kind in matlab.whosmat(source):
            _check_packing(name, shape, _MATLAB_TYPES.get(kind, np.int8), size)

    def load(**options: Any) -> dict[str, Variable]:
        contents = matlab.loadmat(source, **options).items()
        return dict(_flatten("", {name: value for name, value in contents if name[:2] != "__"}))

    # MATLAB stores whole doubles, and logicals, as small integers, which would pass for pixels.
    # `mat_dtype` restores their types, but it also drops imaginary parts.
    variables = load()
    kinds = {
        k: {a.dtype.kind for a in (v if isinstance(v, list) else [v])} for k, v in variables.items()
    }
    if whole := [name for name, kind in kinds.items() if kind & {"i", "u"} and "c" not in kind]:
        typed = load(mat_dtype=True, variable_names={name.split(".")[0] for name in whole})
        variables |= {name: typed[name] for name in whole}
    return variables


def _hdf5(node: Any, size: int) -> Any:
    """A version 7.3 variable, as SciPy gives those of earlier versions."""
    if "MATLAB_object_decode" in node.attrs or "MATLAB_sparse" in node.attrs:
        return OPAQUE
    if hasattr(node, "keys"):
        return {name: _hdf5(node[name], size) for name in node if not name.startswith("#")}
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    _check_packing(node.name.lstrip("/"), node.shape[::-1], node.dtype, size)
    values, kind = np.asarray(node).T, node.attrs.get("MATLAB_class")
    if values.dtype == object:
        return np.frompyfunc(lambda reference: _hdf5(node.file[reference], size), 1, 1)(values)
    if kind == b"char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    if kind == b"logical":
        return values.astype(bool)
    if kind in (b"string", b"categorical", b"table", b"datetime"):
        return OPAQUE
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    if type(value).__name__ == "MatlabOpaque":
        # Some versions of SciPy call it "None", and keep its real name inside it.
        yield value["s0"].item().decode() if name == "None" else name, OPAQUE
        return
    if isinstance(value, np.ndarray) and value.dtype.names:  # a struct, or an array of them
        value = {f: value[f].item() if value.size == 1 else value[f] for f in value.dtype.names}
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _flatten(f"{name}.{field}" if name else field, item)
    elif not isinstance(value, np.ndarray):
        yield name, OPAQUE
    elif value.dtype == object:
        cells = [np.asarray(cell) for cell in value.ravel("F")]
        if any(cell is OPAQUE or cell.dtype.names for cell in cells):
            yield name, OPAQUE
        else:
            single = all(cell.size == 1 for cell in cells)
            yield name, np.array([cell.item() for cell in cells]) if single else cells
    else:
        yield name, np.strings.decode(value, "utf-8") if value.dtype.kind == "S" else value
