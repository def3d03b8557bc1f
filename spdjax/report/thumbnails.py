"""A small picture of a set: four of its frames, or else its matrix of correlations."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from spdjax import data
from spdjax.data.finding import find_sets
from spdjax.data.pictures import read_picture
from spdjax.data.preprocessing import holds_pictures
from spdjax.data.sources import is_array_file
from spdjax.data.video import Video

_SIDE = 128
_TILE = (_SIDE // 2, _SIDE // 2)


class Thumbnails:
    """Draws a set by its name, from its own files if it has any, and otherwise from `known`."""

    def __init__(
        self, known: Iterable[data.Sets], preprocessing: data.Preprocessing | None
    ) -> None:
        self._preprocessing = preprocessing
        self._rows: dict[str, tuple[data.Sets, int]] = {}
        for sets in known:
            self._remember(sets)

    def __call__(self, name: str) -> bytes | None:
        """A JPEG file, or None for a set whose files have gone or changed."""
        from PIL import Image

        try:
            picture = self._picture(name)
        except (OSError, ValueError, KeyError):
            return None
        file = io.BytesIO()
        Image.fromarray(picture).resize((_SIDE, _SIDE)).save(file, "JPEG", quality=80)
        return file.getvalue()

    def _picture(self, name: str) -> np.ndarray:
        path = Path(name)
        if path.is_dir():
            files = find_sets(path)[0].files
            return _mosaic([read_picture(file, _TILE) for file in _spread(files)])
        if path.is_file() and not is_array_file(path):
            with Video(path) as video:
                times = np.arange(4) * (video.duration or 2) / 4
                return _mosaic([frame.picture(_TILE) for frame in video.at(times)])
        if name not in self._rows:  # the name is `file` or `file#part`, and both may contain #
            ends = [end for end, letter in enumerate(f"{name}#") if letter == "#"]
            for file in [name[:end] for end in ends if Path(name[:end]).is_file()][:1]:
                self._remember(data.load(file, self._preprocessing))
        sets, row = self._rows[name]
        if isinstance(sets, data.Matrices):
            return _correlations(sets[row])
        if isinstance(sets, data.PatchSets):
            return _correlations(sets[row][0])
        if holds_pictures(sets[row]):
            return _mosaic(_spread(sets[row]))
        features = sets[row].reshape(-1, sets.features)
        return _correlations(np.atleast_2d(np.cov(features, rowvar=False, bias=True)))

    def _remember(self, sets: data.Sets) -> None:
        names = range(len(sets)) if sets.names is None else sets.names
        self._rows |= {str(name): (sets, row) for row, name in enumerate(names)}


def _spread(items: Any) -> list[Any]:
    return [items[place * len(items) // 4] for place in range(4)]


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
