"""Resize pictures with FFmpeg, so that each new pixel is the mean of the area that it covers."""

import functools
import math
import threading
from typing import Any

import numpy as np
from jaxtyping import UInt8

Picture = UInt8[np.ndarray, "height width *rgb"]
Shape = tuple[int, int]  # height and width

_FLAGS = 0x20 | 0x2000 | 0x40000  # SWS_AREA, SWS_FULL_CHR_H_INT and SWS_ACCURATE_RND


def reduced(picture: Picture, shape: Shape | None, color: bool) -> Picture:
    """A picture in RGB if `color` is set and otherwise in grey, stretched to `shape` if given."""
    from av import VideoFrame
    from PIL import Image

    if picture.ndim == 3 and not color:
        picture = np.asarray(Image.fromarray(picture).convert("L"))
    if shape and picture.ndim == 3:  # FFmpeg would take RGB through YUV, and round it twice
        return np.dstack([reduced(picture[..., n], shape, False) for n in range(3)])
    if shape and shape != picture.shape:
        for axis in (0, 1):  # FFmpeg averages areas only when it shrinks
            if shape[axis] > picture.shape[axis]:
                picture = picture.repeat(math.ceil(shape[axis] / picture.shape[axis]), axis)
        frame = VideoFrame.from_numpy_buffer(np.ascontiguousarray(picture), "gray")
        picture = scaled(frame, shape, False)
    return np.dstack([picture] * 3) if color and picture.ndim == 2 else picture


def scaled(frame: Any, shape: Shape, color: bool) -> Picture:
    """One of PyAV's frames in RGB or grey, stretched to `shape`."""
    # FFmpeg would scale the two fields of an interlaced frame apart, and lose half the rows.
    rows = frame.height if frame.interlaced_frame else shape[0]
    result = _scaler(threading.get_ident(), frame.height, frame.width, shape, color).reformat(
        frame,
        shape[1],
        rows,
        "rgb24" if color else "gray",
        interpolation=_FLAGS,
        dst_color_range="JPEG",
        threads=1,
    )
    return result.to_ndarray() if rows == shape[0] else reduced(result.to_ndarray(), shape, color)


def turned(picture: Picture, transpose: bool, flip_rows: bool, flip_columns: bool) -> Picture:
    """The picture transposed, and then flipped, which covers all turns and mirrorings."""
    picture = picture.swapaxes(0, 1) if transpose else picture
    return picture[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1].copy()


@functools.lru_cache(64)
def _scaler(*purpose: object) -> Any:
    """One scaler for each thread and size, since it is slow to set up and is not thread-safe."""
    from av.video.reformatter import VideoReformatter

    return VideoReformatter()
