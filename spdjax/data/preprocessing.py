"""How files become frames. A model keeps this, so that queries are treated as its data was."""

from collections.abc import Iterable, Iterator
from numbers import Integral

import numpy as np
from flax import struct

from spdjax.data.scaling import Picture, reduced
from spdjax.storage import Record

DEFAULT_SIZE = (20, 20)
MAX_FEATURES = 4096
MAX_SIDE = 2048  # of the pictures that a function turns into features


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
        decoded: The frames came from pictures or videos, and were stepped or equalised. `load` sets
            this, and then takes arrays of frames of their shape as done with.
    """

    size: tuple[int, ...] | int | None = struct.field(pytree_node=False, default=None)
    color: bool = struct.field(pytree_node=False, default=False)
    equalize: bool = struct.field(pytree_node=False, default=False)
    step: int = struct.field(pytree_node=False, default=1)
    frames_axis: str | None = struct.field(pytree_node=False, default=None)
    embedded: bool = struct.field(pytree_node=False, default=False)
    axes: int | None = struct.field(pytree_node=False, default=None)
    decoded: bool = struct.field(pytree_node=False, default=False)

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
        shape, size = self.shape, (self.shape[0], self.shape[1])
        frames = (p if p.shape == shape else reduced(p, size, self.color) for p in pictures)
        return map(_equalized, frames) if self.equalize else frames


def _equalized(picture: Picture) -> Picture:
    """The picture with a flat histogram. All channels share one, which keeps the hues."""
    brighter = np.cumsum(np.bincount(picture.ravel()))  # than the darkest pixels, up to each value
    brighter -= brighter[picture.min()]
    if not brighter[-1]:
        return picture
    return np.rint(np.float32(brighter[picture]) * np.float32(255 / brighter[-1])).astype(np.uint8)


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
