"""Picture files, read with Pillow as a viewer shows them."""

import functools
import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from spdjax.data.scaling import Picture, Shape, reduced, scaled, turned
from spdjax.data.sources import CUT, VIDEOS, Item, has_suffix
from spdjax.storage import PathLike

if TYPE_CHECKING:
    from PIL.Image import Image

MOVING = (".gif", ".webp", ".png", ".apng", ".avif", ".tif", ".tiff")  # these may be clips
MAX_PIXELS = 80_000_000
_DRAFT = 4  # a JPEG is decoded at a smaller scale, down to this many times the wanted size
_SUBFILE, _BITS, _PHOTOMETRIC, _ORIENTATION = 254, 258, 262, 274  # EXIF and TIFF tags
_SMALL = 2**15  # the most bytes, and the most pixels, of a JPEG that FFmpeg decodes
_START, _END, _HUFFMAN_TABLE, _EXIF_OR_XMP = b"\xff\xd8", b"\xff\xd9", b"\xff\xc4", b"\xff\xe1"
_WITH_GREY_PLANE = {"gray", "yuvj420p", "yuvj422p", "yuvj444p"}
# Pillow's many readers have no error type in common.
_ERRORS = OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, RuntimeError


def read_picture(path: PathLike, shape: Shape | None = None, color: bool = True) -> Picture:
    """A picture, upright and on white, in RGB or grey, and stretched to `shape` if one is given."""
    with opened(path) as image:
        return as_shown(image, shape, color)


def read_grey(files: Iterable[str], shape: Shape) -> Iterator[Picture]:
    """`read_picture` in grey for each file, with a quicker way for small JPEGs, such as of faces.

    Pillow spends most of its time on such a file in Python. FFmpeg takes less than half as long,
    and its pixels are within one grey level of Pillow's.
    """
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode", "max_pixels": str(_SMALL), "threads": "1"}
    for path in files:
        frame = None
        with suppress(av.FFmpegError, OSError, ValueError), open(path, "rb", 0) as file:  # noqa: PTH123
            if _is_plain_jpeg(content := file.read(_SMALL)):
                [frame] = decoder.decode(av.Packet(content))
        shrinks = frame and frame.height >= shape[0] and frame.width >= shape[1]
        if frame and shrinks and frame.format.name in _WITH_GREY_PLANE:
            yield scaled(frame, shape, False)
        else:
            yield read_picture(path, shape, False)


def picture_shape(path: PathLike) -> Shape:
    """The height and width of a picture once it is upright."""
    with opened(path) as image:
        return image.size if _orientation(image) > 4 else image.size[::-1]


def is_clip(item: Item) -> bool:
    """Whether a set is one file whose frames have times."""
    if isinstance(item, np.ndarray) or len(item.files) > 1:
        return False
    return has_suffix(item.files[0], VIDEOS) or is_animation(item.files[0])


def is_animation(path: PathLike) -> bool:
    """Whether a file is a picture that moves or has several pages, and so is a clip."""
    if not has_suffix(str(path), MOVING):
        return False
    moves = False
    with suppress(ValueError), opened(path) as image:  # damage is found when the file is read
        moves = getattr(image, "is_animated", False)  # kept if the second page is damaged
        moves = moves and len([*islice(pages(image), 2)]) == 2
    return moves


@contextmanager
def opened(path: PathLike) -> Iterator["Image"]:
    """The file in Pillow. Whatever goes wrong in the block becomes a ValueError that names it."""
    from PIL import Image

    try:
        with open(path, "rb") as file, _open(_whole(file)) as image:  # noqa: PTH123
            yield image
    except Image.UnidentifiedImageError as error:
        raise ValueError(f"cannot read {path}: it is damaged, or in an unknown format") from error
    except (*_ERRORS, struct.error, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise ValueError(f"cannot read {path}: {cause}") from error


def pages(image: "Image") -> Iterator["Image"]:
    """The pictures in a file, without the previews and depth maps that cameras add."""
    from PIL import ImageSequence

    for number, page in enumerate(ImageSequence.Iterator(image)):
        if not (number and getattr(page, "tag_v2", {}).get(_SUBFILE, 0) & 1):
            yield page
        if image.format in ("MPO", "HEIF"):
            return


def as_shown(image: "Image", shape: Shape | None, color: bool) -> Picture:
    """The current page of an open file, as `read_picture` describes it."""
    from PIL import Image

    check_pixels(*image.size)
    mode = "RGB" if color else "L"
    image.draft(mode, shape and (_DRAFT * max(shape),) * 2)
    image.load()  # this turns a TIFF upright, and removes its tag
    orientation = _orientation(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = Image.fromarray(_eight_bits(image))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    picture = np.asarray(image if image.mode == mode else image.convert(mode))
    transposed = orientation > 4
    if shape:
        picture = reduced(picture, shape[::-1] if transposed else shape, color)
    return turned(picture, transposed, orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it is {width}×{height}, and the limit is {MAX_PIXELS:,} pixels")


def _is_plain_jpeg(content: bytes) -> bool:
    """Whether these are a whole, small JPEG with its own tables, and no tag that could turn it."""
    whole = content.startswith(_START) and content.rstrip(b"\0").endswith(_END)
    plain = _HUFFMAN_TABLE in content and _EXIF_OR_XMP not in content
    return whole and plain and len(content) < _SMALL


def _whole(file: BinaryIO) -> BinaryIO:
    """Refuse or trim an unfinished download, whose zeros Pillow would take for data."""
    head = file.read(12)
    if head.startswith(b"GIF"):
        file.seek(0)
        if b"\0;" not in file.read().rstrip(b"\0")[-1024:]:  # the mark of its end
            raise ValueError(CUT)
    elif head.endswith(b"WEBP"):
        while file.tell() < int.from_bytes(head[4:8], "little"):
            if not any(chunk := file.read(8)):
                raise ValueError(CUT)
            file.seek((int.from_bytes(chunk[4:], "little") + 1) & ~1, io.SEEK_CUR)
    elif head.startswith(_START) and file.seek(-1, io.SEEK_END) and file.read() == b"\0":
        file.seek(0)
        return io.BytesIO(file.read().rstrip(b"\0"))
    return file


def _open(file: BinaryIO) -> "Image":
    from PIL import Image

    try:
        return Image.open(file)
    except Image.UnidentifiedImageError:
        _register_heif()  # phones also save HEIC under the name .jpg
        return Image.open(file)


@functools.cache
def _register_heif() -> None:
    import pi_heif

    pi_heif.register_heif_opener()


def _orientation(image: "Image") -> int:
    """The EXIF orientation, from 1 to 8. Viewers ignore a tag that they cannot understand."""
    try:
        orientation = image.getexif().get(_ORIENTATION, 1)
    except (SyntaxError, struct.error):
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _eight_bits(image: "Image") -> Picture:
    """A grey picture of 12 or 16 bits, or of floats from 0 to 1."""
    tags = getattr(image, "tag_v2", {})
    white = 1 if image.mode == "F" else 2 ** min(tags.get(_BITS, [16])[0], 16) - 1
    values = np.asarray(image, np.float32)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values lie outside 0 to {white}: save the set as a .npy file")
    if tags.get(_PHOTOMETRIC) == 0:  # zero is white, which Pillow handles only up to 8 bits
        values = white - values
    return np.rint(values * (255 / white)).astype(np.uint8)
