"""Recognise a set by its contents, whatever its name or its place among others."""

import hashlib

import numpy as np
from jaxtyping import UInt64

from spdjax.data.patch_sets import PatchSets
from spdjax.data.sets import Sets
from spdjax.data.spilling import pieces


def digests(sets: Sets | PatchSets) -> UInt64[np.ndarray, " n"]:
    """A hash of each set's kind, type, shape and values. Saved models hold these hashes."""
    if isinstance(sets, PatchSets):  # these hash the files, since tokens vary between devices
        return sets.digests
    kind, hashes = type(sets).__name__, []
    for values in map(np.ascontiguousarray, sets):
        digest = hashlib.sha256(f"{kind} {values.dtype.str} {values.shape}".encode())
        for piece in pieces(values):
            digest.update(piece.data)
        hashes.append(digest.digest()[:8])
    return np.frombuffer(b"".join(hashes), "<u8")
