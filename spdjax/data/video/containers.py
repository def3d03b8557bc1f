"""The size that a video file should have. FFmpeg stops at a cut without saying so."""

import io
import struct
from typing import BinaryIO

_MATROSKA, _SEGMENT = b"\x1aE\xdf\xa3", b"\x18S\x80g"
_ASF, _ASF_PROPERTIES = b"0&\xb2u", bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MXF = bytes.fromhex("060e2b34020501010d0102010102")
_FLV_SIZE = b"\x08filesize\0"


def stated_size(file: BinaryIO) -> int:
    """The size in bytes that the file's own structure implies, or 0 if it implies none."""
    head = file.read(2**16)

    def after(mark: bytes) -> bytes:
        return head.partition(mark)[2][:80].ljust(80, b"\0")

    if head.startswith(b"RIFF") or head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
        return _end_of_boxes(file, head.startswith(b"RIFF"))
    if head.startswith(_MATROSKA) and _SEGMENT in head:
        width = 9 - after(_SEGMENT)[0].bit_length()  # leading zeros give the width of the number
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(after(_SEGMENT)[:width]) & unknown
        return 0 if length == unknown else head.index(_SEGMENT) + 4 + width + length
    if head.startswith(b"FLV"):
        size = struct.unpack_from(">d", after(_FLV_SIZE))[0]
        return int(size) if 0 < size < 2**62 else 0
    if head.startswith(_ASF):
        size, flags = struct.unpack_from("<24xQ40xI", after(_ASF_PROPERTIES))
        return 0 if flags & 1 else size  # a live broadcast has no size
    if head.startswith(_MXF):  # the header gives the place of the footer
        start = 17 + max(after(_MXF)[2] - 128, 0)
        return (footer := int.from_bytes(head[start + 24 : start + 32])) and footer + 16
    return _end_of_pages(file) if head.startswith(b"OggS") else 0


def _end_of_pages(file: BinaryIO) -> int:
    """Where an Ogg file's last page ends. If that page is missing, this is past the file's end."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(size - 2**17, 0))
    _, mark, page = file.read().rpartition(b"OggS\0")
    if not mark or len(page) < 22 or not page[0] & 4:
        return size + 1
    return size - len(page) + 22 + page[21] + sum(page[22 : 22 + page[21]])


def _end_of_boxes(file: BinaryIO, avi: bool) -> int:
    """Where the last box of an MP4 or AVI file ends. Some cameras leave other bytes after it."""
    place = end = 0
    while file.seek(place) == place and len(box := file.read(16)) == 16:
        if avi:
            kind, length = box[:4], int.from_bytes(box[4:8], "little")
        else:
            kind, length = box[4:8], int.from_bytes(box[:4])
            length = int.from_bytes(box[8:]) if length == 1 else length
        if length < 8 or length == 2**32 - 1 or length > 2**48:  # the length is not known
            break
        place += length + 8 * avi
        end = place if kind in (b"RIFF", b"mdat", b"moov", b"moof") else end
    return end
