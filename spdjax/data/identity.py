"""Knowing a set again by its contents, whatever its name or its place among others."""

import hashlib

import numpy as np
from jaxtyping import UInt64

from spdjax.data.patch_sets import PatchSets
from spdjax.data.sets import Sets
from spdjax.data.spilling import pieces


def digests(sets: Sets | PatchSets) -> UInt64[np.ndarray, " n"]:
    """A hash of each set's kind, type, shape and values. Models keep these, so it is fixed."""
    if isinstance(sets, PatchSets):  # those of the files, since devices round tokens differently
        return sets.digests
    kind, hashes = type(sets).__name__, []
    for values in map(np.ascontiguousarray, sets):
        digest = hashlib.sha256(f"{kind} {values.dtype.str} {values.shape}".encode())
        for piece in pieces(values):
            digest.update(piece.data)
        hashes.append(digest.digest()[:8])
    return np.frombuffer(b"".join(hashes), "<u8")
