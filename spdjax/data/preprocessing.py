"""The settings by which files become frames. A model keeps them, to read its queries alike."""

from collections.abc import Iterable, Iterator
from numbers import Integral

import numpy as np
from flax import struct

from spdjax.data.scaling import Picture, reduced
from spdjax.storage import Record

DEFAULT_SIZE = (20, 20)
MAX_FEATURES = 4096
MAX_SIDE = 2048  # the longest side of the pictures that a function turns into features


class Preprocessing(Record, tag="spdjax/Preprocessing"):
    """What `load` does to the frames that it reads.

    Attributes:
        size: The (height, width) that pictures are stretched to, or one number for both. With
            None, picture and video files become 20×20, and arrays stay as they are.
        color: Keep red, green and blue. By default, frames are grey.
        equalize: Equalise the histogram of each reduced frame, which evens out lighting.
        step: Keep one frame in every `step`.
        frames_axis: Whether the frames of an array run along its "first" or "last" axis. With
            None, it is the first in NumPy files, and the one that varies in MATLAB files.
        embedded: Set by `load` if a function turned the frames into features. Pictures are then
            refused unless such a function is given.
        axes: Set by `load` to the number of axes in a frame of features. An array with one axis
            more is then read as a single set.
        decoded: Set by `load` if it stepped or equalised pictures, and gave them a new shape or
            took them from files. An array of frames of that shape is then taken as it is.
        processed: Set by `load` if it stepped or equalised arrays whose frames kept their shape.
            It holds a hash of each resulting set, and an array with such a hash is taken as it is.
    """

    size: tuple[int, ...] | int | None = struct.field(pytree_node=False, default=None)
    color: bool = struct.field(pytree_node=False, default=False)
    equalize: bool = struct.field(pytree_node=False, default=False)
    step: int = struct.field(pytree_node=False, default=1)
    frames_axis: str | None = struct.field(pytree_node=False, default=None)
    embedded: bool = struct.field(pytree_node=False, default=False)
    axes: int | None = struct.field(pytree_node=False, default=None)
    decoded: bool = struct.field(pytree_node=False, default=False)
    processed: tuple[int, ...] = struct.field(pytree_node=False, default=(), repr=False)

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
        """Turn grey or RGB pictures into frames: resized, and equalised if that is asked for."""
        shape, size = self.shape, (self.shape[0], self.shape[1])
        frames = (p if p.shape == shape else reduced(p, size, self.color) for p in pictures)
        return map(_equalized, frames) if self.equalize else frames


def _equalized(picture: Picture) -> Picture:
    """The picture with a flat histogram. One curve serves all channels, to keep the hues."""
    # For each value, count the pixels up to that value which are brighter than the darkest ones.
    brighter = np.cumsum(np.bincount(picture.ravel()))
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
