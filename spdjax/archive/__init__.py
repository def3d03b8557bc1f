"""Index and search folders of videos and photos that have no labels, by moments."""

from spdjax.archive.archive import Archive, load_model
from spdjax.archive.catalogue import Member
from spdjax.archive.following import Changes
from spdjax.archive.hasher import SketchHasher
from spdjax.archive.listing import Skipped
from spdjax.archive.searching import Answer, Match
from spdjax.archive.team import Team

__all__ = [
    "Answer",
    "Archive",
    "Changes",
    "Match",
    "Member",
    "SketchHasher",
    "Skipped",
    "Team",
    "load_model",
]
