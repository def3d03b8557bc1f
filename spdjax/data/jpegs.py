"""Small JPEG files with one header, decoded in grey as a single tall picture.

A restart marker resets the decoder as a new file would, so the pixels are the same. But the
decoder is set up once, and runs for long enough that another thread can use Python meanwhile.
"""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

_FRAME, _SCAN, _END = b"\xff\xc0", b"\xff\xda", b"\xff\xd9"
_HARMLESS = b"\xe0\xe2\xfe\xdb\xc4"  # JFIF, colour profile, comment, tables; EXIF may turn it
# Height, width, and either grey or luma's sampling beside two plain chroma channels.
_LAYOUT = re.compile(b"\x08(..)(..)(?:\1.\x11.|\3\1([\x11\x12\x21\x22]).\2\x11.\3\x11.)", re.DOTALL)
_LONGEST_SIDE = 512
MOST_JOINED = 64


def header(content: bytes) -> bytes:
    """All that precedes a JPEG's pixels, or nothing for other files."""
    scan = content.find(_SCAN) if content.startswith(b"\xff\xd8") else -1
    return content[: scan + 2 + int.from_bytes(content[scan + 2 : scan + 4])] if scan > 0 else b""


def decode(contents: Sequence[bytes]) -> UInt8[np.ndarray, "n height width"] | None:
    """The pictures in files with one `header`, or None if they cannot be joined."""
    import cv2

    head = header(contents[0])
    layout = _layout(head)
    if layout is None or not all(content.endswith(_END) for content in contents):
        return None
    height, width, sampling = (int.from_bytes(field or b"\x11") for field in layout.groups())
    if not 0 < min(height, width) <= max(height, width) <= _LONGEST_SIDE:
        return None
    across, down = (8 * factor for factor in divmod(sampling, 16))  # the sides of a block
    rows, columns = -(-height // down), -(-width // across)
    scans = b"".join(
        content[len(head) : -1] + bytes([0xD0 + place % 8])  # its end becomes a restart
        for place, content in enumerate(contents)
    )
    if scans.count(b"\xff") - scans.count(b"\xff\0") != len(contents):  # they hold other markers
        return None
    parts = (
        head[:2] + b"\xff\xdd\0\4" + (rows * columns).to_bytes(2),  # blocks between restarts
        head[2 : layout.start(1)] + (len(contents) * rows * down).to_bytes(2),
        head[layout.end(1) :] + scans[:-2] + _END,
    )
    tall = cv2.imdecode(np.frombuffer(b"".join(parts), np.uint8), cv2.IMREAD_GRAYSCALE)
    return None if tall is None else tall.reshape(len(contents), -1, width)[:, :height]


def _layout(head: bytes) -> re.Match[bytes] | None:
    """The frame's layout, if the header is a baseline one with nothing special in it."""
    place, layout = 2, None
    while len(marker := head[place : place + 2]) == 2:
        end = place + 2 + int.from_bytes(head[place + 2 : place + 4])
        if marker == _SCAN:
            return layout
        if marker == _FRAME:
            layout = _LAYOUT.fullmatch(head, place + 4, end)
        elif marker[1] not in _HARMLESS:
            break
        place = end
    return None
