"""Whether a video file is whole. Decoders stop silently at a cut, and frame counts are rough."""

import struct
from pathlib import Path
from typing import BinaryIO

_MATROSKA, _SEGMENT = b"\x1aE\xdf\xa3", b"\x18S\x80g"


def is_cut_short(path: Path) -> bool:
    """Whether an MP4, MOV, AVI or Matroska file is shorter than its own structure says."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(128)
        if head.startswith(b"RIFF"):
            declared = int.from_bytes(head[4:8], "little")
            return size < declared < 2**32 - 1  # all ones: written to a pipe, of unknown size
        if head.startswith(b"FLV"):
            _, found, rest = (head + file.read(4096)).partition(b"\x08filesize\0")
            return bool(found) and size < struct.unpack(">d", rest[:8].ljust(8))[0]
        if head.startswith(_MATROSKA) and _SEGMENT in head[:-12]:
            return size < _segment_end(head)
        return head[4:8] == b"ftyp" and size < _media_end(file, size)


def ends_in_zeros(path: Path) -> bool:
    """Whether the file ends as one does that a download has made room for, but not filled."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 64, 0))
        return not any(file.read())


def _segment_end(head: bytes) -> int:
    start = head.index(_SEGMENT) + len(_SEGMENT)
    width = 9 - head[start].bit_length()  # leading zeros give the width of the number
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(head[start : start + width]) & unknown
    return 0 if length == unknown else start + width + length


def _media_end(file: BinaryIO, size: int) -> int:
    """The end of the last box of media data. Some cameras leave other bytes after the boxes."""
    place = end = 0
    while place + 16 <= size:
        file.seek(place)
        box = file.read(16)
        length = int.from_bytes(box[8:] if int.from_bytes(box[:4]) == 1 else box[:4])
        if length < 8:
            break
        place += length
        end = place if box[4:8] == b"mdat" else end
    return end
