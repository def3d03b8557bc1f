"""`SketchHasher`: the codes of an archive with no labels, as an encoder for `spdjax.Index`."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from jaxtyping import Float, UInt8

from spdjax import codes, data, sketches
from spdjax.archive import models, reading, scanning
from spdjax.archive.listing import absolute_paths, listing
from spdjax.data.finding import find
from spdjax.distances import Lookup
from spdjax.features import Extractor
from spdjax.sketches.hashing import unit
from spdjax.sketches.scanner import tables
from spdjax.storage import PathLike

BITS = 64


class SketchHasher(models.Sketcher, tag="spdjax/SketchHasher"):
    """What `spdjax.fit` returns without labels. Its methods take paths or sets.

    A set's code stands for all its windows together. To search by moments, use an `Archive`.
    """

    scanner: sketches.Scanner

    @property
    def bits(self) -> int:
        return self.scanner.bits

    @classmethod
    def fit(
        cls,
        sets: Any,
        *,
        features: PathLike | None = None,
        bits: int = BITS,
        seed: int = 0,
        progress: bool = False,
    ) -> Self:
        """Learn codes from the sets themselves. `features` is as for `Archive`."""
        if _are_paths(sets):
            sketcher = models.untrained(*listing(absolute_paths(sets), None), features)
        else:
            pooled = isinstance(sets, data.PatchSets)
            sets = sets if pooled else data.as_sets(sets)
            sketcher = models.Sketcher(sets.preprocessing, None if pooled else sets.features)
        long_codes = np.concatenate([*map(sketches.rounded, _long_codes(sketcher, sets, progress))])
        chosen = scanning.spread(np.arange(1, len(long_codes) + 1), scanning.SAMPLE) - 1
        return cls.of(sketcher, sketches.Scanner.fit(long_codes[chosen], bits, seed))

    @classmethod
    def of(cls, sketcher: models.Sketcher, scanner: sketches.Scanner) -> Self:
        return cls(sketcher.preprocessing, sketcher.width, scanner)

    def features(self, sets: Any) -> Float[np.ndarray, "n bits"]:
        """The real values whose signs are the code."""
        return np.array([self.pooled(each) for each in _long_codes(self, sets)])

    def encode(self, sets: Any) -> UInt8[np.ndarray, "n bytes"]:
        """The packed code of each set."""
        return codes.from_signs(self.features(sets))

    def query(self, sets: Any) -> Lookup:
        """The sets as queries, which are not rounded."""
        return tables(self.features(sets))

    def pooled(self, long_codes: np.ndarray) -> Float[np.ndarray, " bits"]:
        """The features of one set, from the long codes of its windows."""
        return unit(self.scanner.features(sketches.rounded(long_codes)).mean(0))

    def __repr__(self) -> str:
        return f"SketchHasher({self.bits} bits)"


def lacks_labels(sets: Any) -> bool:
    """Whether sets, or those at some paths, have no labels. No clip or picture is read."""
    if not _are_paths(sets):
        return getattr(sets, "labels", None) is None
    return find(sets).columns["labels"] is None


def _are_paths(sets: Any) -> bool:
    first = sets[0] if isinstance(sets, list | tuple) and sets else sets
    return isinstance(first, str | os.PathLike)


def _long_codes(
    sketcher: models.Sketcher, sets: Any, progress: bool = False
) -> Iterable[np.ndarray]:
    """Those of each set's windows."""
    if isinstance(sets, data.PatchSets):  # they keep only sums, but their tokens are cached
        if sets.names is None:
            raise ValueError("these sets have no files: pass the paths of clips or photos")
        return (each for name in sets.names for each in _long_codes(sketcher, name))
    if _are_paths(sets):
        plain = models.Sketcher(sketcher.preprocessing, sketcher.width)
        batches = reading.queries(plain, absolute_paths(sets), None, progress)
        return (query.long_codes for batch in batches for query in batch)
    sets = data.as_sets(sets)
    if isinstance(sketcher.preprocessing, Extractor):
        raise ValueError("this encoder reads files through a network: pass it their paths")
    if sets.features != sketcher.width:
        raise ValueError(
            f"the encoder was fitted on {sketcher.width} features, but these sets have "
            f"{sets.features}"
        )
    return sketches.of_sets(data.checked(sets))[:, None]
