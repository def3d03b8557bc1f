"""Codes for moments of video that need no labels: fixed long ones, and learned short ones."""

from spdjax.sketches.comparing import Candidates, centre_of
from spdjax.sketches.copies import COPY, distance, sameness
from spdjax.sketches.describing import of_window, rounded
from spdjax.sketches.plain_sets import of_sets
from spdjax.sketches.scanner import Scanner
from spdjax.sketches.windows import Window, phases, windows

__all__ = [
    "COPY",
    "Candidates",
    "Scanner",
    "Window",
    "centre_of",
    "distance",
    "of_sets",
    "of_window",
    "phases",
    "rounded",
    "sameness",
    "windows",
]
