"""Moves between 16 matrices in memory and one matrix of lanes."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from spdjax._kernels.lanes import WIDTH
from spdjax._kernels.lanes.vectors import BLOCK, instruction, routine


@routine
def scratch(rows: int, columns: int, like: Any) -> np.ndarray:
    """Room for (rows, columns, 16) values of the buffer `like`, on whole cache lines."""
    flat = np.empty((rows * columns + 1) * WIDTH, numba.carray(like, 1).dtype)
    skip = (-np.int64(flat.ctypes.data) % 64) // flat.itemsize
    return flat[skip : skip + rows * columns * WIDTH].reshape(rows, columns, WIDTH)


@routine
def aligned(rows: int, columns: int) -> np.ndarray:
    """Room for (rows, columns) values of single precision, which starts on a cache line."""
    flat = np.empty(rows * columns + WIDTH, np.float32)
    skip = (-np.int64(flat.ctypes.data) % 64) // flat.itemsize
    return flat[skip : skip + rows * columns].reshape(rows, columns)


@routine
def square(d: int, like: Any) -> np.ndarray:
    """`scratch` for matrices, in whole blocks. An odd stride spreads a column over the cache."""
    room = -(-d // BLOCK) * BLOCK
    return scratch(room, room + 1, like)


@routine
def starts(part: int, count: int, size: int) -> np.ndarray:
    """Where each lane's item begins, of `count` with `size` values. Spare lanes repeat the last."""
    places = np.empty(WIDTH, np.int64)
    for lane in range(WIDTH):
        places[lane] = min(part * WIDTH + lane, count - 1) * size
    return places


@routine
def load(flat: Any, count: int, d: int, part: int, lower: bool) -> np.ndarray:
    """A part's matrices, or their `lower` triangles, in a `square`."""
    packed, places = square(d, flat), starts(part, count, d * d)
    for i in range(d):
        gather(flat, places, i * d, packed[i, : min(max(i + 1, WIDTH), d) if lower else d])
    return packed


@routine
def store(packed: np.ndarray, flat: Any, count: int, d: int, part: int) -> None:
    """The reverse of `load`."""
    places = starts(part, count, d * d)
    for i in range(d):
        scatter(packed[i, :d], flat, places, i * d)


@routine
def gather(flat: Any, places: np.ndarray, offset: int, packed: np.ndarray) -> None:
    """packed[j, lane] = flat[places[lane] + offset + j]."""
    size = len(packed)
    if size < WIDTH:
        for j in range(size):
            for lane in range(WIDTH):
                packed[j, lane] = flat[places[lane] + offset + j]
        return
    for j in range(0, size, WIDTH):
        _transpose(flat, places, offset, packed, min(j, size - WIDTH), False)


@routine
def scatter(packed: np.ndarray, flat: Any, places: np.ndarray, offset: int) -> None:
    """The reverse of `gather`."""
    size = len(packed)
    if size < WIDTH:
        for j in range(size):
            for lane in range(WIDTH):
                flat[places[lane] + offset + j] = packed[j, lane]
        return
    for j in range(0, size, WIDTH):
        _transpose(flat, places, offset, packed, min(j, size - WIDTH), True)


@instruction(prefer_literal=True)
def _transpose(_: Any, flat: Any, places: Any, offset: Any, packed: Any, j: Any, out: Any) -> Any:
    """Move the 16 × 16 block at packed[j] in, or `out`, through the registers."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_value_type(flat.dtype), WIDTH).as_pointer()
        index, start = ir.IntType(64), b.add(values[2], values[4])
        listed = context.make_array(places)(context, b, values[1]).data
        block = context.make_array(packed)(context, b, values[3]).data
        apart = [b.add(start, b.load(cgutils.gep(b, listed, i))) for i in range(WIDTH)]
        sides = [
            [b.bitcast(b.gep(values[0], [place]), vector) for place in apart],
            [b.gep(b.bitcast(block, vector), [b.add(values[4], index(i))]) for i in range(WIDTH)],
        ]
        sources, targets = reversed(sides) if out.literal_value else sides
        rows, half = [b.load(source, align=1) for source in sources], WIDTH // 2
        zipped = [i // 2 + WIDTH * (i % 2) for i in range(2 * WIDTH)]
        masks = [ir.VectorType(ir.IntType(32), WIDTH)(m) for m in (zipped[:WIDTH], zipped[WIDTH:])]
        for _ in range(half.bit_length()):  # four perfect shuffles make a transpose
            rows = [
                b.shuffle_vector(rows[i], rows[i + half], m) for i in range(half) for m in masks
            ]
        for row, target in zip(rows, targets, strict=True):
            b.store(row, target, align=1)

    return types.void(flat, places, types.int64, packed, types.int64, out), emit
