"""Videos and animated pictures, as streams of frames with their times."""

from spdjax.data.video.decoding import Frame
from spdjax.data.video.reader import Video

__all__ = ["Frame", "Video"]
