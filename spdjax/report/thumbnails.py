"""Small JPEG pictures of sets: one frame, four frames, or else a matrix of correlations."""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from spdjax import data
from spdjax.data.finding import list_sets
from spdjax.data.pictures import is_clip, read_picture
from spdjax.data.preprocessing import holds_pictures
from spdjax.data.scaling import Picture, Shape
from spdjax.data.sources import ignore, is_array_file
from spdjax.data.video import Video

_LARGEST = 480, 360  # the width and height that a frame must fit in
_SIDE = 128
_TILE = (_SIDE // 2, _SIDE // 2)
_QUARTERS = 0, 0.25, 0.5, 0.75
_UNREADABLE = OSError, ValueError, LookupError


def frame(name: str, time: float | None) -> bytes | None:
    """A set's frame at `time`, or else its middle one. None if it has no pictures to read."""
    with suppress(*_UNREADABLE):
        return _jpeg(_pictures(Path(name), [0.5], time=time)[0])
    return None


class Thumbnails:
    """Draws a set by its name, from its own files if it has any, and otherwise from `known`."""

    def __init__(self, known: Iterable[data.Sets], preprocessing: Any = None) -> None:
        self._preprocessing = preprocessing
        self._rows: dict[str, tuple[data.Sets, int]] = {}
        for sets in known:
            self._remember(sets)

    def __call__(self, name: str) -> bytes | None:
        """A square picture, or None for a set whose files have gone or changed."""
        with suppress(*_UNREADABLE):
            return _jpeg(self._picture(name), (_SIDE, _SIDE))
        return None

    def _picture(self, name: str) -> np.ndarray:
        if (path := Path(name)).exists() and not is_array_file(path):
            return _mosaic(_pictures(path, _QUARTERS, _TILE))
        if name not in self._rows:  # the name is `file` or `file#part`, and both may contain #
            ends = [end for end, letter in enumerate(f"{name}#") if letter == "#"]
            for file in [name[:end] for end in ends if Path(name[:end]).is_file()][:1]:
                self._remember(data.load(file, self._preprocessing))
        sets, row = self._rows[name]
        values = sets[row]
        if not isinstance(sets, data.ImageSets):
            return _correlations(values if isinstance(sets, data.Matrices) else values[0])
        if holds_pictures(values):
            return _mosaic([values[int(place * len(values))] for place in _QUARTERS])
        features = values.reshape(-1, sets.features)
        return _correlations(np.atleast_2d(np.cov(features, rowvar=False, bias=True)))

    def _remember(self, sets: data.Sets) -> None:
        names = range(len(sets)) if sets.names is None else sets.names
        self._rows |= {str(name): (sets, row) for row, name in enumerate(names)}


def _pictures(
    path: Path, places: Sequence[float], shape: Shape | None = None, time: float | None = None
) -> list[Picture]:
    """A set's pictures at some fractions of its length, or a clip's picture at `time`."""
    source = list_sets(path, False, ignore)[0]
    if not is_clip(source):
        return [read_picture(source.files[int(p * len(source.files))], shape) for p in places]
    with Video(source.files[0], threads=1) as video:
        times = [place * (video.duration or 2) for place in places] if time is None else [time]
        return [shown.picture(shape) for shown in video.at(times)]


def _jpeg(picture: Picture, size: Shape | None = None) -> bytes:
    from PIL import Image

    image = Image.fromarray(picture).resize(size or picture.shape[1::-1])
    image.thumbnail(_LARGEST)
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _mosaic(frames: list[np.ndarray]) -> np.ndarray:
    """Two frames by two, parted by white lines."""
    from PIL import Image

    tiles = [np.asarray(Image.fromarray(frame).resize(_TILE)) for frame in frames]
    mosaic = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    mosaic[_SIDE // 2 - 1 : _SIDE // 2 + 1] = mosaic[:, _SIDE // 2 - 1 : _SIDE // 2 + 1] = 255
    return mosaic


def _correlations(matrix: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps

    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-30))
    return colormaps["RdBu_r"]((matrix / scale / scale[:, None] + 1) / 2, bytes=True)[..., :3]
