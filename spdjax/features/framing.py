"""What of a picture the network is shown. Black bars and blank frames are not content."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

Picture = UInt8[np.ndarray, "height width 3"]

_BLACK = 24  # out of 255
_SPECKS = 0.15  # the fraction of a bar's line that compression may lift above black
_FLAT = 8  # the range of each colour in a frame that shows nothing
_LEAST_CONTENT = 0.2  # of a side; anything smaller is a light in the dark, and not a framed picture


def is_blank(picture: Picture) -> bool:
    """Whether a picture has one colour all over."""
    planes = np.moveaxis(picture[::2, ::2], -1, 0)
    return all(np.ptp(plane) <= _FLAT for plane in planes)


def content(pictures: Sequence[Picture]) -> tuple[slice, slice]:
    """The rows and the columns inside the black bars that pictures of one size all have."""
    from PIL import Image

    grey = np.asarray(Image.fromarray(np.maximum.reduce(pictures)).convert("L"))
    return _inside_bars(grey), _inside_bars(grey.T)


def resized(picture: Picture, size: tuple[int, int]) -> Picture:
    """The picture at a (height, width), by the smoothed bicubic filter that DINOv2 learned on."""
    from PIL import Image

    return np.asarray(Image.fromarray(picture).resize(size[::-1], Image.Resampling.BICUBIC))


def _inside_bars(grey: UInt8[np.ndarray, "lines pixels"]) -> slice:
    """From the first line to the last in which enough pixels are lit."""
    lit = (grey > _BLACK).mean(1)
    places = np.flatnonzero(lit > _SPECKS * lit.max())
    if len(places) < max(_LEAST_CONTENT * len(grey), 4):
        return slice(0, len(grey))

    def is_fringe(line: int, inner: int) -> bool:  # colour bleeds into the edge of a bar
        return bool(0 < line < len(grey) - 1 and grey[line].mean() < grey[inner].mean() / 2)

    first, last = int(places[0]), int(places[-1])
    return slice(first + is_fringe(first, first + 1), last + 1 - is_fringe(last, last - 1))
