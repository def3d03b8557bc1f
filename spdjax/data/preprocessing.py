"""How files become frames. A model keeps this, so that queries are treated as its data was."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from numbers import Integral
from operator import attrgetter

import numpy as np
from flax import struct
from jaxtyping import Float, UInt8

from spdjax.storage import Record

Picture = UInt8[np.ndarray, "height width *rgb"]

DEFAULT_SIZE = (20, 20)
MAX_FEATURES = 4096
_SMALL_SIDE = 128


class Preprocessing(Record, tag="spdjax/Preprocessing"):
    """What `load` does to the frames that it reads.

    Attributes:
        size: The (height, width) that pictures are stretched to, or one number for both. With
            None, picture and video files become 20×20, and arrays stay as they are.
        color: Keep red, green and blue, where the default is grey.
        equalize: Equalise the histogram of each reduced frame, which evens out lighting.
        step: Keep one frame in every `step`.
        frames_axis: Whether the frames of an array run along its "first" or "last" axis. With
            None, it is the first in NumPy files, and the one that varies in MATLAB files.
        embedded: A function turned the frames into features. `load` sets this, and then refuses
            to read pictures without such a function.
        axes: The number of axes in a frame of features. `load` sets this, and then knows an
            array with one axis more for a single set.
    """

    size: tuple[int, ...] | int | None = struct.field(pytree_node=False, default=None)
    color: bool = struct.field(pytree_node=False, default=False)
    equalize: bool = struct.field(pytree_node=False, default=False)
    step: int = struct.field(pytree_node=False, default=1)
    frames_axis: str | None = struct.field(pytree_node=False, default=None)
    embedded: bool = struct.field(pytree_node=False, default=False)
    axes: int | None = struct.field(pytree_node=False, default=None)

    def __post_init__(self) -> None:
        if self.size is not None:
            sides = np.atleast_1d(self.size).tolist()
            if len(sides) not in (1, 2) or not all(isinstance(n, int) and n > 0 for n in sides):
                raise ValueError(f"size must be one or two positive integers, not {self.size}")
            object.__setattr__(self, "size", (sides[0], sides[-1]))
        if not isinstance(self.step, Integral) or self.step < 1:
            raise ValueError(f"step must be a positive integer, not {self.step}")
        if self.frames_axis not in (None, "first", "last"):
            raise ValueError(f"frames_axis must be 'first' or 'last', not {self.frames_axis!r}")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a reduced picture."""
        sides = self.size if isinstance(self.size, tuple) else DEFAULT_SIZE
        return (*sides, *((3,) if self.color else ()))

    def reduce(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        """Grey or RGB pictures as frames. Every source of pictures passes through here."""
        import cv2

        height, width = self.shape[:2]
        conversion = cv2.COLOR_GRAY2RGB if self.color else cv2.COLOR_RGB2GRAY
        toned = (
            p if self.color == (p.ndim == 3) else cv2.cvtColor(p, conversion) for p in pictures
        )
        for frame in _resized(toned, height, width):
            if self.equalize:  # one histogram for all channels, which keeps the hues
                frame = cv2.equalizeHist(frame.reshape(height, -1)).reshape(frame.shape)
            yield frame


def _resized(pictures: Iterable[Picture], height: int, width: int) -> Iterator[Picture]:
    """Each new pixel is the mean of the area that it covers."""
    import cv2

    for shape, run in itertools.groupby(pictures, attrgetter("shape")):
        if shape[:2] == (height, width):
            yield from run
        elif len(shape) > 2 or max(*shape, height, width) > _SMALL_SIDE:
            yield from (cv2.resize(p, (width, height), interpolation=cv2.INTER_AREA) for p in run)
        else:  # quicker as two products, which are exact: their sums are whole and below 2²⁴
            down, across = _overlaps(height, shape[0]), _overlaps(shape[1], width)
            while some := list(itertools.islice(run, 64)):
                sums = down @ np.array(some, np.float32) @ across
                yield from np.rint(sums / math.prod(shape)).astype(np.uint8)


@functools.lru_cache(1024)
def _overlaps(rows: int, columns: int) -> Float[np.ndarray, "rows columns"]:
    """What the parts share, where a length of rows·columns is cut into `rows` and `columns`."""
    a, b = np.arange(rows)[:, None] * columns, np.arange(columns) * rows
    return (np.minimum(a + columns, b + rows) - np.maximum(a, b)).clip(0).astype(np.float32)


def holds_pictures(frames: np.ndarray) -> bool:
    """Whether an array is a run of grey or RGB pictures."""
    return frames.dtype == np.uint8 and frames.ndim >= 3 and frames.shape[3:] in ((), (3,))


def check_features(count: int, subject: object) -> None:
    """Refuse frames whose covariances would be too large to work on."""
    if count > MAX_FEATURES:
        raise ValueError(
            f"{subject} has {count:,} features a frame, and the limit is {MAX_FEATURES:,}: "
            "choose a smaller frame size, or fewer features"
        )
