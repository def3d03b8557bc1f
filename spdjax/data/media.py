"""Picture and video files become reduced frames, one at a time."""

import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spdjax.data.containers import is_cut_short
from spdjax.data.preprocessing import Preprocessing
from spdjax.data.sources import has_suffix

MAX_PIXELS = 80_000_000


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


PICTURES = _suffixes("jpg jpeg jpe jfif png bmp gif tif tiff webp avif pgm ppm pbm pnm jp2 tga")
PICTURES += _suffixes("heic heif jxl")  # reported, not passed over, if Pillow lacks a plug-in
VIDEOS = _suffixes("mp4 avi mkv mov m4v webm mpg mpeg wmv flv ogv 3gp ts mts m2ts vob mxf asf qt")
_DRAFT = 4  # a JPEG is decoded at the least scale that leaves this many pixels a reduced one
SMALL = 2**15  # bytes
_PNG_EXTRAS = re.compile(b"tRNS|acTL|eXIf")  # transparency, animation and rotation
_JPEG_SIZE = re.compile(b"\xff[\xc0\xc2]\0[\x0b\x11]\x08(..)(..)", re.DOTALL)  # grey or colour


def decode(
    files: Sequence[str], preprocessing: Preprocessing, threads: int = 0
) -> Iterator[np.ndarray]:
    """The frames of one video, or of some pictures. `threads` is the video decoder's; 0 is all."""
    if has_suffix(files[0], VIDEOS):
        pictures = _video(Path(files[0]), preprocessing, threads)
    else:
        pages = itertools.chain.from_iterable(_pages(file, preprocessing) for file in files)
        pictures = itertools.islice(pages, 0, None, preprocessing.step)
    return preprocessing.reduce(pictures)


def is_animation(path: str) -> bool:
    """Whether a picture file is an animated GIF, and so a set by itself."""
    if not has_suffix(path, (".gif",)):
        return False
    return len(list(itertools.islice(_any_pages(path, Preprocessing()), 2))) > 1


def _pages(path: str, preprocessing: Preprocessing) -> Iterable[np.ndarray]:
    """The pictures in a file. Pillow's overhead would be most of the time for a small one."""
    import cv2

    with io.FileIO(path) as file:
        content = file.read(SMALL)
    picture = None
    if len(content) < SMALL and _is_plain(content):
        grey = not preprocessing.color and content.startswith(b"\xff")  # as a JPEG stores it
        mode = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB
        picture = cv2.imdecode(np.frombuffer(content, np.uint8), mode)
    return _any_pages(path, preprocessing) if picture is None else [picture]


def _is_plain(content: bytes) -> bool:
    """Whether a file is a whole JPEG, or an opaque 8-bit PNG, of a size that is safe to decode."""
    if content.startswith(b"\x89PNG") and content.endswith(b"IEND\xaeB`\x82"):
        width, height = int.from_bytes(content[16:20]), int.from_bytes(content[20:24])
        simple = content[24:26] in (b"\x08\0", b"\x08\2") and not _PNG_EXTRAS.search(content)
        return simple and width * height <= MAX_PIXELS
    if content.startswith(b"\xff\xd8") and content.endswith(b"\xff\xd9"):
        sizes = [int.from_bytes(h) * int.from_bytes(w) for h, w in _JPEG_SIZE.findall(content)]
        return bool(sizes) and max(sizes) <= MAX_PIXELS
    return False


def _any_pages(path: str, preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    from PIL import Image, ImageSequence

    side = _DRAFT * max(preprocessing.shape[:2])
    try:
        with Image.open(path) as file:
            # The further pages of a phone's JPEG are previews and depth maps.
            for page in [file] if file.format in ("JPEG", "MPO") else ImageSequence.Iterator(file):
                _check_pixels(*page.size)
                page.draft("RGB" if preprocessing.color else "L", (side, side))
                yield _as_shown(page)
    except Image.UnidentifiedImageError as error:
        raise ValueError(f"cannot read {path}: it is damaged, or in an unknown format") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from error


def _as_shown(image: Any) -> np.ndarray:
    """A picture as a viewer shows it: upright, on white, in 8-bit grey or RGB."""
    from PIL import Image, ImageOps

    image.load()
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, np.float32)
        white = 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values lie outside 0 to {white}: save the set as a .npy file")
        return np.rint(values * (255 / white)).astype(np.uint8)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _video(path: Path, preprocessing: Preprocessing, threads: int) -> Iterator[np.ndarray]:
    import cv2

    if is_cut_short(path):
        raise ValueError(f"cannot read {path}: it is cut short, as by an unfinished copy")
    name: Any = os.fsencode(path.absolute())  # OpenCV crashes on a str that is not valid Unicode
    capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    conversion = cv2.COLOR_BGR2RGB if preprocessing.color else cv2.COLOR_BGR2GRAY
    count, picture = 0, None
    try:
        _check_pixels(*map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)))
        while capture.grab():
            if count % preprocessing.step == 0:
                decoded, picture = capture.retrieve(picture)
                if not decoded:
                    raise ValueError(f"frame {count} is damaged")
                yield cv2.cvtColor(picture, conversion)
            count += 1
        if not count:
            raise ValueError("it is damaged or empty, or its codec is unknown")
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    finally:
        capture.release()


def _check_pixels(width: float, height: float) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it is {width:.0f}×{height:.0f}, and the limit is {MAX_PIXELS:,} pixels")
