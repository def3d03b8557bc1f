"""The variables in NumPy and MATLAB files. Nothing is unpickled."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from spdjax.data.sources import is_matlab

Variable = np.ndarray | list[np.ndarray]

MAPPED_BYTES = 2**24  # a larger .npy file stays on disk, and holds one of the process's handles


def read_variables(path: str | Path) -> dict[str, Variable]:
    """Arrays by name. A struct's fields are `struct.field`, and a cell of arrays is a list."""
    with Path(path).open("rb") as file:  # a missing file is not a damaged one
        try:
            return dict(_flatten("", _matlab(file) if is_matlab(path) else _numpy(file)))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            cause = f"it is damaged ({error})"
            if re.search("pickle|Python objects", str(error)):  # NumPy's advice is to unpickle it
                cause = "it holds Python objects, or is not a NumPy file: save plain arrays"
            raise ValueError(f"cannot read {path}: {cause}") from error


def _numpy(file: BinaryIO) -> dict[str, Any]:
    small = os.fstat(file.fileno()).st_size < MAPPED_BYTES
    loaded = np.load(file) if small else np.load(file.name, mmap_mode="r")
    if isinstance(loaded, np.ndarray):
        return {"data": loaded}
    with loaded:
        return dict(loaded)


def _matlab(file: BinaryIO) -> dict[str, Any]:
    from scipy.io import matlab

    # SciPy makes many small reads and seeks, which are cheaper in memory.
    source = io.BytesIO(file.read()) if os.fstat(file.fileno()).st_size < MAPPED_BYTES else file
    try:
        version = matlab.matfile_version(source)[0]
    except (matlab.MatReadError, IndexError) as error:
        raise ValueError("it has no MATLAB header") from error
    if version < 2:
        # Without mat_dtype, doubles that are whole numbers would arrive as uint8 pixels.
        return {k: v for k, v in matlab.loadmat(source, mat_dtype=True).items() if k[:2] != "__"}
    import h5py

    with h5py.File(file.name) as opened:
        return _hdf5(opened)


def _hdf5(node: Any) -> Any:
    """A version 7.3 variable, as SciPy gives those of earlier versions."""
    if hasattr(node, "keys"):
        return {name: _hdf5(node[name]) for name in node if not name.startswith("#")}
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    values = np.asarray(node).T
    if values.dtype == object:
        return np.frompyfunc(lambda reference: _hdf5(node.file[reference]), 1, 1)(values)
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    if isinstance(value, np.ndarray) and value.dtype.names:  # a struct, or an array of them
        value = {f: value[f].item() if value.size == 1 else value[f] for f in value.dtype.names}
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _flatten(f"{name}.{field}" if name else field, item)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        cells = [np.asarray(cell) for cell in value.ravel("F")]
        single = all(cell.size == 1 for cell in cells)
        yield name, np.array([cell.item() for cell in cells]) if single else cells
    elif isinstance(value, np.ndarray):
        yield name, np.strings.decode(value, "utf-8") if value.dtype.kind == "S" else value
