"""A quicker way to read small JPEG files in grey, such as the crops in a data set of faces.

Pillow spends most of its time on such a file in Python. FFmpeg takes less than half as long, and
its pixels are within one grey level of Pillow's.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from spdjax.data.pictures import read_picture
from spdjax.data.scaling import Picture, Shape, reduced

_MOST_BYTES = _MOST_PIXELS = 2**15
_START, _END, _HUFFMAN_TABLE, _EXIF_OR_XMP = b"\xff\xd8", b"\xff\xd9", b"\xff\xc4", b"\xff\xe1"
_GREY_FIRST = {"gray", "yuvj420p", "yuvj422p", "yuvj444p"}  # their first plane is the grey picture


def read_grey(files: Iterable[str], shape: Shape) -> Iterator[Picture]:
    """`read_picture` in grey for each file. Any file but a small, plain JPEG is left to Pillow."""
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode", "max_pixels": str(_MOST_PIXELS), "threads": "1"}
    for file in files:
        grey = None
        with suppress(av.FFmpegError, OSError), open(file, "rb", buffering=0) as opened:  # noqa: PTH123
            content = opened.read(_MOST_BYTES)
            if len(content) < _MOST_BYTES and _is_plain(content):
                grey = _grey_plane(decoder.decode(av.Packet(content)))
        yield read_picture(file, shape, False) if grey is None else reduced(grey, shape, False)


def _is_plain(content: bytes) -> bool:
    """Whether these bytes are a whole JPEG with its own tables, and no tag that could turn it."""
    whole = content.startswith(_START) and content.rstrip(b"\0").endswith(_END)
    return whole and _HUFFMAN_TABLE in content and _EXIF_OR_XMP not in content


def _grey_plane(frames: list[Any]) -> Picture | None:
    if len(frames) != 1 or frames[0].format.name not in _GREY_FIRST:
        return None
    plane = frames[0].planes[0]
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))
