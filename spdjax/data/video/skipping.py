"""Which packets of a video must be decoded to get the frames on show at some times."""

import bisect
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

# Given a time, the earliest time from then on at which a frame is wanted, or else infinity.
Schedule = Callable[[float], float]

REORDERING = 32  # no codec stores a frame this many places from where it is shown
_MOST_WAITING = 1024  # packets


class Packet(NamedTuple):
    data: Any  # PyAV's packet, or None to empty the decoder and begin afresh
    time: float  # the time of its frame or, without `data`, of the next frame that is wanted
    wanted: bool = True  # if not, it matters only where other frames are predicted from it


def needed(
    packets: Iterable[Packet], schedule: Schedule, slack: float, skip: bool
) -> Iterator[Packet]:
    """The packets of the wanted frames, and those before them.

    With `skip`, packets before the nearest key frame are left out. `slack` is how many seconds a
    packet's time may be from that of its frame.
    """
    waiting: list[Packet] = []
    restart = -math.inf  # the time of the key frame at which decoding last began afresh
    for packet, until, earliest in _with_neighbours(packets):
        due = schedule(earliest - slack)
        if due == math.inf:
            return
        # Frames stored after a key frame, but shown before it, need the frames before it too.
        if skip and waiting and packet.data.is_keyframe and due >= packet.time + slack:
            waiting, restart = [Packet(None, due)], packet.time
        if packet.time < restart:
            continue
        wanted = schedule(packet.time - slack) < until + slack
        waiting.append(packet._replace(wanted=wanted))
        if wanted or len(waiting) > _MOST_WAITING:
            yield from waiting
            waiting = []


def _with_neighbours(packets: Iterable[Packet]) -> Iterator[tuple[Packet, float, float]]:
    """Each packet, the time of the frame shown next, and the earliest time from this packet on."""
    ahead: deque[Packet] = deque()
    times = [math.inf]

    def take() -> tuple[Packet, float, float]:
        earliest = min([packet.time for packet in ahead])
        packet = ahead.popleft()
        return packet, times[bisect.bisect(times, packet.time)], earliest

    for packet in packets:
        ahead.append(packet)
        if not packet.data.is_discard:  # an edit list hides it
            bisect.insort(times, packet.time)
        del times[: -3 * REORDERING]
        if len(ahead) > REORDERING:
            yield take()
    while ahead:
        yield take()
