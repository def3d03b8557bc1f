"""One pass through the picture stream of a video file, with PyAV."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spdjax.data.pictures import check_pixels
from spdjax.data.scaling import Picture, Shape, scaled, turned
from spdjax.data.video.damage import Damage, Holes
from spdjax.data.video.skipping import REORDERING, Packet, Schedule, needed

_JUMP = 10  # a broadcast stream whose clock jumps by more seconds was joined from pieces
_INDEXED = ("mov", "matroska", "avi")
_NO_DISPLAY_TIMES = {"avi", "asf", "mpeg"}  # these may state only when to decode a frame


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a clip. Its picture is converted only when it is asked for."""

    time: float  # seconds from the start of the clip, as a player counts them
    duration: float  # in seconds, though the frame stays on show until the next one comes
    _convert: Callable[[Shape | None, bool], Picture]

    def picture(self, shape: Shape | None = None, color: bool = True) -> Picture:
        """The upright picture in RGB or grey, stretched to `shape` or at the size it is shown."""
        return self._convert(shape, color)


class FalseStart(Exception):
    """After a jump to a key frame, the wanted frame did not come, so decoding must start over.

    This happens in streams that refresh their picture a strip at a time.
    """


class Decoder:
    """An open video file, whose `frames` can be read once."""

    def __init__(self, path: Path, threads: int, damage: Damage) -> None:
        import av

        # FFmpeg must never open a network address, whether a name or a playlist looks like one.
        options = {"protocol_whitelist": "file"}
        self._file = av.open(str(path.absolute()), options=options)
        self._stream = stream = _picture_stream(self._file)
        self._codec, self._damage = stream.codec_context, damage
        check_pixels(self._codec.width, self._codec.height)
        self._codec.thread_type, self._codec.thread_count = "AUTO", threads
        self._codec.open()
        self._tick = float(stream.time_base)
        self._origin = (self._file.start_time or 0) / av.time_base
        self._may_jump = bool(self._file.format.flags & av.format.Flags.ts_discont.value)
        reordered = self._codec.has_b_frames
        self._by_decoding_time = reordered and self._file.format.name in _NO_DISPLAY_TIMES
        self.period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        self.start = max((stream.start_time or 0) * self._tick - self._origin, 0.0)
        self.duration = _duration(self._file, stream, self.start, self._origin)
        # An AVI's clock starts when decoding does, which is before the first frame comes out.
        late = self._by_decoding_time and self._file.format.name != "mpeg"
        self._delay = self._codec.reorder_depth * self.period if late else 0
        self._error = av.FFmpegError
        self._display: Callable[..., Picture] | None = None
        self._time: float | None = None  # the time of the last frame

    def close(self) -> None:
        self._file.close()

    def frames(self, schedule: Schedule | None, skip: bool = True) -> Iterator[Frame]:
        """Every frame, or at least those on show at the times of `schedule`.

        With `skip`, decoding jumps from key frame to key frame, and may raise `FalseStart`.
        """
        packets, due = self._packets(), math.inf
        if schedule:
            if skip and self._seek(schedule(0)):
                due = schedule(0)
            # The two fields of an interlaced frame may be two packets.
            exact = not self._by_decoding_time and self._codec.field_order <= 1
            packets = needed(packets, schedule, 0 if exact else 8 * self.period, skip)
        for place, packet in enumerate(itertools.chain(packets, [Packet(None, math.inf)])):
            for frame in self._decoded(packet):
                if frame.time > due:
                    raise FalseStart
                due = math.inf
                yield frame
            if packet.data is None:
                if due < math.inf and (place or packet.time == math.inf):  # a seek may fall short
                    raise FalseStart
                self._codec.flush_buffers()
                due = packet.time

    def _seek(self, time: float) -> bool:
        """Go to a key frame well before `time`, if the container keeps an index of them."""
        time -= REORDERING * self.period
        if time <= self.start or not self._file.format.name.startswith(_INDEXED):
            return False
        try:
            self._file.seek(int((time + self._origin) / self._tick), stream=self._stream)
        except self._error:
            raise FalseStart from None
        return True

    def _packets(self) -> Iterator[Packet]:
        """The stream's packets, on a clock that runs on where recordings were joined."""
        shift, last, step = 0, None, round(self.period / self._tick)
        time, holes = self.start, Holes(self._file.format.name, self.period, self._damage)
        for data in self._file.demux():
            if data.size:
                holes.see(data)
            if not data.size or data.stream_index != self._stream.index:
                continue
            if self._may_jump and data.dts is not None:
                if last is not None and not -step <= data.dts + shift - last < _JUMP / self._tick:
                    shift = last + step - data.dts
                data.dts = last = data.dts + shift
                data.pts = None if data.pts is None else data.pts + shift
            stamp = data.dts if self._by_decoding_time else data.pts
            time = time + self.period if stamp is None else stamp * self._tick - self._origin
            if data.is_corrupt:
                self._damage.add(time)
            if data.dts is not None:
                holes.advance(data.dts * self._tick - self._origin)
            yield Packet(data, time)
        holes.finish(self._file.size or 0, self.duration)

    def _decoded(self, packet: Packet) -> Iterator[Frame]:
        self._codec.skip_frame = "DEFAULT" if packet.wanted else "NONREF"
        try:
            frames = self._codec.decode(packet.data)
        except self._error:
            self._damage.add(packet.time if packet.data else self._time or 0)
            return
        for frame in frames:
            if self._display is None:
                self._display = _display(frame, float(self._stream.sample_aspect_ratio or 1))
            stamp = frame.dts if self._by_decoding_time else frame.pts
            stated = -math.inf if stamp is None else stamp * self._tick - self._origin - self._delay
            if self._time is None:
                self._time = max(stated, self.start)
            else:
                self._time = stated if stated > self._time else self._time + self.period
            if frame.is_corrupt:
                self._damage.add(self._time)
            duration = frame.duration * self._tick or self.period
            yield Frame(self._time, duration, partial(self._display, frame))


def _display(first: Any, pixel_aspect: float) -> Callable[..., Picture]:
    """A function that shows a stream's frames as a player does: turned, with square pixels."""
    stored = first.side_data.get("DISPLAYMATRIX")
    matrix = np.frombuffer(stored, np.int32).reshape(3, 3) if stored else np.eye(3)
    # The matrix takes the point (x, y) to (a·x + c·y, b·x + d·y).
    (a, b), (c, d) = matrix[:2, :2].tolist()
    transpose, *flips = (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)
    full_size = first.height, max(round(first.width * pixel_aspect), 1)

    def picture(frame: Any, shape: Shape | None, color: bool) -> Picture:
        unturned = shape[::-1] if shape and transpose else shape or full_size
        return turned(scaled(frame, unturned, color), transpose, *flips)

    return picture


def _picture_stream(file: Any) -> Any:
    from av.stream import Disposition

    covers = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in file.streams.video if not stream.disposition & covers]
    if not streams:
        raise ValueError("it holds no moving picture")
    stream = best if (best := file.streams.best("video")) in streams else streams[0]
    if stream.codec_context is None:
        raise ValueError("its codec is unknown")
    return stream


def _duration(file: Any, stream: Any, start: float, origin: float) -> float | None:
    """When the picture ends. Matroska says so in a tag, since its own duration covers sound."""
    if stream.duration:
        return start + float(stream.duration * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        stated = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
        if stated <= (file.duration or 0) / 1e6 + 1e-3:  # else it was copied from a longer file
            return stated - origin
    return file.duration / 1e6 - origin if file.duration else None
