"""A frame of a clip: its time, and its picture, which is converted only when it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spdjax.data.scaling import Picture, Shape, scaled, turned


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a clip."""

    time: float  # seconds from the start of the clip, as a player counts them
    duration: float  # in seconds, though the frame stays on show until the next one comes
    _convert: Callable[[Shape | None, bool], Picture]

    def picture(self, shape: Shape | None = None, color: bool = True) -> Picture:
        """The upright picture in RGB or grey, stretched to `shape` or at the size it is shown."""
        return self._convert(shape, color)


class Display:
    """Shows the frames of a video stream as a player does: turned, and with square pixels."""

    def __init__(self, first: Any, pixel_aspect: float) -> None:
        stored = first.side_data.get("DISPLAYMATRIX")
        matrix = np.frombuffer(stored, np.int32).reshape(3, 3) if stored else np.eye(3)
        # The matrix takes the point (x, y) to (a·x + c·y, b·x + d·y).
        (a, b), (c, d) = matrix[:2, :2].tolist()
        self._turn = (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)
        self._shape = self._transposed((first.height, max(round(first.width * pixel_aspect), 1)))

    def picture(self, frame: Any, shape: Shape | None, color: bool) -> Picture:
        return turned(scaled(frame, self._transposed(shape or self._shape), color), *self._turn)

    def _transposed(self, shape: Shape) -> Shape:
        return shape[::-1] if self._turn[0] else shape
