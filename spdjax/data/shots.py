"""Which frames of a clip or a photo set a pretrained network is shown, in runs of up to six."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from spdjax.data.pictures import picture_shape, read_picture
from spdjax.data.scaling import Picture, Shape, reduced
from spdjax.data.video import Video
from spdjax.features import Extractor, framing

RUN = 6  # frames
_MOST_PHOTOS = 32
_LEAST_SAMPLES = 6  # a clip too short to give this many frames is sampled more closely
_ROOM_FOR_BARS = 2  # pictures are first reduced to this many times the size that is needed


class Shot(NamedTuple):
    """Consecutive frames that show something, all cropped alike and sized for the network."""

    pictures: UInt8[np.ndarray, "frames rows columns 3"]
    times: Float[np.ndarray, " frames"] | None  # in seconds; None for photos


def interval(video: Video, extractor: Extractor) -> float:
    """The seconds between the frames that are taken from a clip."""
    return min(extractor.every, (video.duration or math.inf) / _LEAST_SAMPLES)


def clip_shots(video: Video, extractor: Extractor, first: int) -> Iterator[Shot | None]:
    """One shot for each run of a clip from run number `first` on, or None where all is blank."""
    every, shape = interval(video, extractor), None
    start = video.start + (first * RUN - 0.5) * every
    frames = enumerate(video.sample(every, start), first * RUN)
    while True:
        pictures, times = [], []
        for number, frame in itertools.islice(frames, RUN):
            shape = shape or _working_shape(frame.picture(color=False).shape, extractor)
            pictures.append(frame.picture(shape))
            times.append(video.start + number * every)
        if not pictures:
            return
        yield _shot(pictures, np.array(times), extractor)


def photo_shots(photos: Sequence[str] | np.ndarray, extractor: Extractor) -> Iterator[Shot]:
    """Shots of evenly chosen photos, from files or an array. Each photo has its own bars."""
    places = np.linspace(0, len(photos) - 1, min(len(photos), _MOST_PHOTOS)).round().astype(int)
    singles = (_shot([_photo(photos[place], extractor)], None, extractor) for place in places)
    pictures = (shot.pictures[0] for shot in singles if shot)
    for _, alike in itertools.groupby(pictures, np.shape):
        while run := list(itertools.islice(alike, RUN)):
            yield Shot(np.stack(run), None)


def _photo(photo: str | Picture, extractor: Extractor) -> Picture:
    if isinstance(photo, str):
        return read_picture(photo, _working_shape(picture_shape(photo), extractor))
    return reduced(photo, None, color=True)


def _shot(pictures: list[Picture], times: np.ndarray | None, extractor: Extractor) -> Shot | None:
    shown = [place for place, picture in enumerate(pictures) if not framing.is_blank(picture)]
    if not shown:
        return None
    pictures = [pictures[place] for place in shown]
    box = framing.content(pictures)
    size = extractor.size(*pictures[0][box].shape[:2])
    resized = np.stack([framing.resized(picture[box], size) for picture in pictures])
    return Shot(resized, None if times is None else times[shown])


def _working_shape(shape: Shape, extractor: Extractor) -> Shape:
    needed = math.prod(extractor.size(*shape))
    scale = min(_ROOM_FOR_BARS * math.sqrt(needed / math.prod(shape)), 1)
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)
