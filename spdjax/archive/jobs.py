"""The reading of one file or folder, which another thread can save while it is under way."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spdjax.archive.identity import Identity, identify
from spdjax.archive.listing import Listed
from spdjax.data.pictures import is_clip
from spdjax.data.video import Video


@dataclass(eq=False)
class Job:
    listed: Listed
    storing: bool = False  # or else it is a query, whose long codes are not rounded
    identity: Identity = field(default=Identity("", "", ""))
    drafted: str = ""  # the digest of the file from which an earlier run read `pieces`
    # Consecutive windows: their long codes, and their codes by the trained model.
    pieces: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    sets: list[tuple[str, str, int]] = field(default_factory=list)  # part, label and windows
    shifted: list[np.ndarray] = field(default_factory=list)  # as in `reading.Query`
    error: Exception | None = None

    def begin(self) -> None:
        """Identify the files that will be stored, and drop a draft that was made from others."""
        if self.storing:
            self.identity = identify(self.listed.source)
            if self.identity.digest != self.drafted:
                self.pieces.clear()

    @property
    def count(self) -> int:
        return sum(len(windows) for windows, _ in self.pieces)

    @property
    def is_draft(self) -> bool:
        """Whether it is partway through a video, and so has work that could be resumed."""
        timed = self.pieces and np.isfinite(self.pieces[0][0]["start"][0])
        return bool(timed and self.identity.digest)

    @property
    def reason(self) -> str:
        """The error, without the name of the file."""
        message = getattr(self.error, "strerror", None) or str(self.error)
        return message.removeprefix(f"cannot read {self.listed.path}: ")


def duration(item: Any) -> float | None:
    """The seconds that a set lasts, if it is a clip that states them."""
    if not is_clip(item):
        return None
    with Video(item.files[0], threads=1) as video:
        return video.duration
