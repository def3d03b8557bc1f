"""Find and count the damaged frames of a video that can still be read."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

_NEAR = 8  # a gap in time may show this many picture packets before or after its gap in bytes
_DENSE = ("matroska", "flv", "avi")  # containers with only a short header between two packets
_PAGED = ("asf", "mpeg", "mxf", "ogg")  # containers that pad their packets to whole pages


@dataclass
class Damage:
    """The frames that were lost or patched up. It is false if there are none."""

    times: set[float] = field(default_factory=set)

    def add(self, time: float, count: int = 1, period: float = 0.0) -> None:
        """Record `count` frames that are `period` apart, from `time` on."""
        self.times.update(round(max(time + n * period, 0), 3) for n in range(min(count, 10**6)))

    def __len__(self) -> int:
        return len(self.times)

    def __str__(self) -> str:
        if not self:
            return "no damage"
        first, last = (f"{pick(self.times):.1f} s" for pick in (min, max))
        count = f"{len(self):,} damaged or missing frame{'s' * (len(self) != 1)}"
        return f"{count} at {first}" if first == last else f"{count} from {first} to {last}"


class Holes:
    """Finds the frames in damaged stretches of a file, which FFmpeg skips without an error.

    A gap in time alone may be a pause, and a gap in bytes alone may be padding. Where both
    come together, frames are missing.
    """

    def __init__(self, container: str, period: float, damage: Damage) -> None:
        self._container, self._period, self._damage = container.split(",")[0], period, damage
        self._place: int | None = None  # the last position in the file that a packet stated
        self._bytes = 0  # the size of the packets since that position
        self._page = math.inf  # the least distance between two packets
        self._time: float | None = None  # when the last picture packet is decoded
        self._gaps: deque[tuple[float, float]] = deque(maxlen=_NEAR)  # the latest gaps in time
        self._suspect = 0  # for how many more picture packets a gap in time counts
        self._first: float | None = None  # the time of the first gap in bytes

    def see(self, packet: Any) -> None:
        """Take the next packet of any stream."""
        unread = 0.0
        if packet.pos is not None and (self._place is None or packet.pos > self._place):
            if self._place is not None:
                step = packet.pos - self._place
                self._page = min(self._page, step)
                if self._container in _DENSE:
                    unread = step - self._bytes - 64
                elif self._container in _PAGED:
                    unread = step - 1.1 * self._bytes - self._page
            self._place, self._bytes = packet.pos, 0
        self._bytes += packet.size
        if (unread > 0 or packet.is_corrupt) and self._time is not None:
            self._suspect = _NEAR
            self._first = self._time if self._first is None else self._first

    def advance(self, time: float) -> None:
        """Take the decoding time of the next picture packet."""
        if self._time is not None:
            self._gaps.append((self._time + self._period, time - self._time - self._period))
        while self._suspect and self._gaps:
            self._add(*self._gaps.pop())
        self._time, self._suspect = time, max(self._suspect - 1, 0)

    def finish(self, size: int, duration: float | None) -> None:
        """Look for frames that are missing at the end of a file of `size` bytes."""
        if self._place is None or self._time is None:
            return
        short = (duration or 0) - self._time - self._period
        unread = size - self._place - 1.1 * self._bytes > max(size / 4, 2**14)
        if self._container == "avi" and self._first is not None:  # AVI times frames by counting
            self._add(self._first + self._period / 2, short)
        elif unread and self._container in ("mpegts", "mpeg"):  # these state no length
            self._damage.add(self._time)
        elif unread and short > 1:
            self._add(self._time + self._period, short)

    def _add(self, start: float, seconds: float) -> None:
        self._damage.add(start, int(seconds / self._period + 0.25), self._period)
