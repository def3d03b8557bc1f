"""Queries made from real clips with the `ffmpeg` command: edited copies, stills and excerpts.

A file that is already there is kept, so a second run takes no time.
"""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from spdjax import storage
from spdjax.data.video import Video

_CAPTION = (
    "text=Breaking news today:fontsize=h/10:fontcolor=white:box=1:boxcolor=black:x=20:y=h*0.8"
)
EDITS = {
    "shrunk": "scale=iw/2:ih/2",
    "letterboxed": "pad=iw:ih*4/3:0:(oh-ih)/2",
    "cropped": "crop=iw*0.8:ih*0.8",
    "mirrored": "hflip",
    "captioned": f"drawtext={_CAPTION}",
    "trimmed": "trim={head}:{tail},setpts=PTS-STARTPTS",
}
_H264 = "-an", "-c:v", "libx264", "-preset", "veryfast", "-crf", "30", "-pix_fmt", "yuv420p"


def copy(clip: Path, kind: str, path: Path) -> Path:
    """A re-encoded copy, with one of the `EDITS`. Trimming keeps 60% of the clip."""
    seconds = duration(clip)
    edit = EDITS[kind].format(head=0.25 * seconds, tail=0.85 * seconds)
    return _made(path, "-i", clip, "-vf", edit, *_H264)


def still(clip: Path, time: float, path: Path) -> Path:
    """One frame as a JPEG of middling quality, at three quarters of its size."""
    return _made(path, "-ss", time, "-i", clip, "-frames:v", 1, "-vf", "scale=iw*3/4:-1", "-q:v", 8)


def reel(clips: Sequence[Path], path: Path) -> Path:
    """Clips of one size, one after the other."""
    inputs = [argument for clip in clips for argument in ("-i", clip)]
    numbers = range(len(clips))
    graph = "".join([*(f"[{n}]setsar=1[v{n}];" for n in numbers), *(f"[v{n}]" for n in numbers)])
    return _made(path, *inputs, "-filter_complex", f"{graph}concat={len(clips)},fps=25", *_H264)


def excerpt(video: Path, start: float, seconds: float, path: Path) -> Path:
    return _made(path, "-ss", start, "-i", video, "-t", seconds, *_H264)


def duration(clip: Path) -> float:
    with Video(clip, threads=1) as video:
        return video.duration or 0.0


def _made(path: Path, *arguments: object) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with storage.replacing(path) as scratch:
            command = "ffmpeg", "-v", "error", "-y", *arguments, "-threads", 1, scratch
            subprocess.run([*map(str, command)], check=True)
    return path
