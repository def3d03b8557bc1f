"""How alike two windows are, compared with the rest of their archive."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from spdjax import codes
from spdjax.sketches.describing import ROUNDED, UNROUNDED
from spdjax.sketches.hashing import unit
from spdjax.threads import slices

PARTS = ("look", "change")
Centre = dict[str, Float[np.ndarray, " width"]]

_CHANGE_WEIGHT = 0.85  # for a clip that moves
_SIGN_COSINE = (2 / np.pi) ** 0.5  # between a sketch and its own signs
_PRIOR_WINDOWS = 2  # count as zero vectors in the centre, so that a lone window is not its own
_BATCH = 256  # windows


class Candidates:
    """Long codes that queries are compared with."""

    def __init__(self, long_codes: np.ndarray, centre: Centre) -> None:
        self.long_codes, self._centre = long_codes, centre

    def likeness(self, queries: np.ndarray) -> Float[np.ndarray, "queries candidates"]:
        """A cosine about the centre: mostly of change for a query that moves, and else of look."""
        weights, total = weights_of(queries), np.zeros((), np.float32)
        for part, (theirs, scales) in self._centred.items():
            ours = unit(vectors(queries, part) - self._centre[part]) * weights[part][:, None]
            total = total + ours @ theirs.T * scales
        return total

    @cached_property
    def _centred(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each part less the centre, and the factors that give it its length."""
        parts = {}
        for part in PARTS:
            x = vectors(self.long_codes, part)
            x -= self._centre[part]
            lengths = np.sqrt(np.einsum("nd,nd->n", x, x))
            parts[part] = x, _presence(self.long_codes, part) / np.maximum(lengths, 1e-6)
        return parts


def vectors(long_codes: np.ndarray, part: str) -> Float[np.ndarray, "n width"]:
    """One part as floats, on a scale at which rounded and unrounded codes have the same mean."""
    values = long_codes[part]
    if long_codes.dtype == ROUNDED:
        size = np.float32((8 * values.shape[-1]) ** -0.5)
        of_byte = np.where(codes.unpack(np.arange(256, dtype=np.uint8)[:, None]), size, -size)
        return of_byte.take(values, 0).reshape(len(values), -1)
    return unit(values) * np.float32(_SIGN_COSINE if long_codes.dtype == UNROUNDED else 1)


def weights_of(long_codes: np.ndarray) -> dict[str, Float[np.ndarray, " n"]]:
    """How much each part counts for each window. The two weights add up to 1."""
    change = _CHANGE_WEIGHT * long_codes["motion"]
    return {"look": 1 - change, "change": change}


def centre_of(long_codes: np.ndarray) -> Centre:
    """The mean of each part, over the windows that have it."""
    centre = {}
    for part in PARTS:
        present, batches = _presence(long_codes, part), slices(len(long_codes), _BATCH)
        total = sum(present[some] @ vectors(long_codes[some], part) for some in batches)
        centre[part] = total / (present.sum() + _PRIOR_WINDOWS)
    return centre


def _presence(long_codes: np.ndarray, part: str) -> Float[np.ndarray, " n"]:
    motion = np.ascontiguousarray(long_codes["motion"])
    return motion if part == "change" else np.ones_like(motion)
