"""`Video` streams the frames of a video or an animated picture, with their times."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from spdjax.data import pictures
from spdjax.data.scaling import reduced
from spdjax.data.sources import CUT, PICTURES, has_suffix
from spdjax.data.video.containers import stated_size
from spdjax.data.video.damage import Damage
from spdjax.data.video.decoding import Decoder, FalseStart, Frame
from spdjax.data.video.skipping import Schedule
from spdjax.storage import PathLike

_ROUNDING = 1e-3  # many containers round times to a millisecond
_LONG_GAP = 60  # seeking is quicker than reading past this many seconds without decoding
_TAIL = 32  # a file that ends in this many zero bytes may be an unfinished download


class Video:
    """An open video, or an animated GIF, WebP or PNG. Use it in a `with` block.

    A file that is cut or unreadable raises a ValueError that names it.

    Args:
        path: The file.
        threads: How many threads decode it. With 0, there is one for each core.

    Attributes:
        start: The time in seconds of the first frame.
        damage: The damage that has been read past so far. It is false if there was none.
    """

    def __init__(self, path: PathLike, threads: int = 0) -> None:
        self.path, self.damage, self._threads = Path(path), Damage(), threads
        self._open, self.start = ExitStack(), 0.0
        self._spare: Decoder | None = None  # opened to check the file, and used for the first read
        self._is_picture = has_suffix(self.path, PICTURES)
        if self._is_picture:
            return
        with self._naming_errors():
            with self.path.open("rb") as file:
                file.seek(max((size := stated_size(file)) - _TAIL, 0))
                tail = file.read(min(size, _TAIL))
            if size > self.path.stat().st_size:
                raise ValueError(CUT)
            self._spare = self._open.enter_context(closing(self._decoder()))
            self.start, self.duration = self._spare.start, self._spare.duration
        # A download makes room for the whole file, and leaves zeros where it has not yet come.
        if tail and not any(tail):
            self._check_end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @cached_property
    def duration(self) -> float | None:
        """The time in seconds at which the picture ends, if the file states it."""
        return sum(frame.duration for frame in self.frames())

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """Every frame from the time `start` on."""
        schedule = partial(max, start) if start > 0 else None
        return (frame for frame in self._read(schedule) if frame.time >= start - _ROUNDING)

    def sample(self, every: float, start: float = 0.0) -> Iterator[Frame]:
        """The frame on show at each multiple of `every` seconds after the first frame.

        Times before `start` are left out. While the picture rests, the same `Frame` comes again.
        """
        if not 0 < every < math.inf:
            raise ValueError(f"`every` must be a positive number of seconds, not {every}")
        first = self.start + _ROUNDING

        def schedule(time: float) -> float:
            return first + every * math.ceil((max(time, start, self.start) - first) / every)

        times = itertools.count(schedule(start), every)
        return _on_show(self._read(schedule), times, beyond_the_end=False)

    def at(self, times: Iterable[float]) -> Iterator[Frame]:
        """The frame on show at each of some ascending times. After the end, it is the last one."""
        runs: list[list[float]] = []
        for time in (max(time, self.start) + _ROUNDING for time in times):
            if runs and time < runs[-1][-1]:
                raise ValueError("the times must be in ascending order")
            if not runs or time > runs[-1][-1] + _LONG_GAP:
                runs.append([])
            runs[-1].append(time)
        for run in runs:
            yield from _on_show(self._read(partial(_next_among, run)), run, beyond_the_end=True)

    def _read(self, schedule: Schedule | None) -> Iterator[Frame]:
        if self._is_picture:
            yield from _animation(self.path)
            return
        time = None
        with self._naming_errors():
            for skip in (True, False):
                decoder, self._spare = self._spare or self._decoder(), None
                with closing(decoder), suppress(FalseStart):
                    for frame in decoder.frames(schedule, skip):
                        if time is None or frame.time > time:
                            time = frame.time
                            yield frame
                    break
            if time is None:
                raise ValueError("none of its frames can be decoded: it is damaged or cut short")

    def _decoder(self) -> Decoder:
        return Decoder(self.path, self._threads, self.damage)

    def _check_end(self) -> None:
        """Refuse the file unless its last frame is whole, and is where the file says."""
        last = next(self.at([end := self.duration or 0]))
        if max(self.damage.times, default=-1) > end - 0.5 or last.time + 3 * last.duration < end:
            raise ValueError(f"cannot read {self.path}: {CUT}")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        import av

        try:
            yield
        except (av.InvalidDataError, av.EOFError) as error:
            cause = "it is damaged, cut short, or in an unknown format"
            raise ValueError(f"cannot read {self.path}: {cause}") from error
        except (av.FFmpegError, OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise ValueError(f"cannot read {self.path}: {cause}") from error


def _next_among(times: list[float], time: float) -> float:
    return times[bisect.bisect_left(times, time)] if time <= times[-1] else math.inf


def _on_show(
    frames: Iterator[Frame], times: Iterable[float], beyond_the_end: bool
) -> Iterator[Frame]:
    """For each time, the last frame that starts by then."""
    shown, coming = next(frames), next(frames, None)
    for time in times:
        while coming and coming.time <= time:
            shown, coming = coming, next(frames, None)
        if not (coming or beyond_the_end or time < shown.time + shown.duration):
            return
        yield shown


def _animation(path: Path) -> Iterator[Frame]:
    time = 0.0
    with pictures.opened(path) as image:
        for page in pictures.pages(image):
            picture = pictures.as_shown(page, None, color=True)
            milliseconds = page.info.get("duration", 0)
            duration = milliseconds / 1000 if milliseconds > 10 else 0.1  # as browsers play it
            yield Frame(time, duration, partial(reduced, picture))
            time += duration
