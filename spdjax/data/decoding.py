"""One pass through the picture stream of a video file, with PyAV."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from spdjax.data.frames import Display, Frame
from spdjax.data.pictures import check_pixels
from spdjax.data.skipping import END, REORDERING, Packet, Schedule, needed

_JUMP = 10  # seconds; a broadcast stream whose clock jumps further was joined from pieces
_NO_DISPLAY_TIMES = {"avi", "asf", "mpeg"}  # these may state only when to decode a frame


@dataclass
class Damage:
    """The times of the frames that were lost or patched up. It is false if there are none."""

    times: set[float] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.times)

    def __str__(self) -> str:
        if not self:
            return "no damage"
        first, last = (f"{max(pick(self.times), 0):.1f} s" for pick in (min, max))
        count = f"{len(self.times):,} damaged or missing frame{'s' * (len(self.times) != 1)}"
        return f"{count} at {first}" if first == last else f"{count} from {first} to {last}"


class Decoder:
    """An open video file, whose `frames` can be read once."""

    def __init__(self, path: Path, threads: int, damage: Damage) -> None:
        import av

        # An absolute path is never taken for an address, and a playlist may open none either.
        options = {"protocol_whitelist": "file"}
        self._file = av.open(str(path.absolute()), options=options, metadata_errors="ignore")
        self._stream = stream = _picture_stream(self._file)
        self._codec, self._damage = stream.codec_context, damage
        check_pixels(stream.width, stream.height)
        self._codec.thread_type, self._codec.thread_count = "AUTO", threads
        self._codec.open()
        self._tick = float(stream.time_base)
        self._origin = (self._file.start_time or 0) / av.time_base
        self._may_jump = bool(self._file.format.flags & av.format.Flags.ts_discont.value)
        self._by_decoding_time = self._file.format.name in _NO_DISPLAY_TIMES and stream.has_b_frames
        self.period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        self.start = max((stream.start_time or 0) * self._tick - self._origin, 0.0)
        self.duration = _duration(self._file, stream, self.start, self._origin)

    def close(self) -> None:
        self._file.close()

    def seek(self, time: float) -> None:
        """Go to a key frame before `time`, where the container can be trusted to find one."""
        time -= REORDERING * self.period
        if time > self.start and self._file.format.name.startswith(("mov", "matroska", "avi")):
            self._file.seek(int((time + self._origin) / self._tick), stream=self._stream)

    def frames(self, schedule: Schedule | None) -> Iterator[Frame]:
        """Every frame, or at least those that are on show at the times of `schedule`."""
        packets = self._packets()
        if schedule:
            # The two fields of an interlaced frame may be two packets.
            exact = not self._by_decoding_time and self._codec.field_order <= 1
            packets = needed(packets, schedule, 0 if exact else 8 * self.period)
        display, time = None, None
        delay = self._codec.reorder_depth * self.period if self._by_decoding_time else 0
        for frame in self._decoded(packets):
            display = display or Display(frame, float(self._stream.sample_aspect_ratio or 1))
            stamp = frame.dts if self._by_decoding_time else frame.pts
            following = self.start if time is None else time + self.period
            stated = following if stamp is None else stamp * self._tick - self._origin - delay
            time = max(stated, 0.0) if time is None or stated > time else following
            if frame.is_corrupt:
                self._damage.times.add(time)
            duration = frame.duration * self._tick or self.period
            yield Frame(time, duration, partial(display.picture, frame))

    def _packets(self) -> Iterator[Packet]:
        """The stream's packets, on a clock that runs on where recordings were joined."""
        shift, last, step = 0, None, round(self.period / self._tick)
        time = self.start
        for data in self._file.demux(self._stream):
            if not data.size:
                continue
            if self._may_jump and data.dts is not None:
                if last is not None and not -step <= data.dts + shift - last < _JUMP / self._tick:
                    shift = last + step - data.dts
                data.dts = last = data.dts + shift
                data.pts = None if data.pts is None else data.pts + shift
            stamp = data.dts if self._by_decoding_time else data.pts
            time = time + self.period if stamp is None else stamp * self._tick - self._origin
            if data.is_corrupt:
                self._damage.times.add(time)
            yield Packet(data, time)

    def _decoded(self, packets: Iterator[Packet]) -> Iterator[Any]:
        import av

        time = self.start
        for packet in itertools.chain(packets, [END]):
            time = time if packet is END else packet.time
            self._codec.skip_frame = "DEFAULT" if packet.wanted else "NONREF"
            try:
                yield from self._codec.decode(packet.data)
            except av.FFmpegError:
                self._damage.times.add(time)
            if packet is END:
                self._codec.flush_buffers()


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
    if stream.duration:
        return start + float(stream.duration * stream.time_base)
    return file.duration / 1e6 - origin if file.duration else None
