"""`SketchHasher`: the codes of an archive with no labels, as an encoder for `spdjax.Index`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Float, UInt8

from spdjax import codes, data, sketches
from spdjax.archive import models, reading, scanning
from spdjax.archive.listing import Paths, absolute_paths, listing
from spdjax.arguments import are_paths
from spdjax.distances import Lookup
from spdjax.features import Extractor
from spdjax.sketches.hashing import unit
from spdjax.sketches.scanner import tables
from spdjax.storage import PathLike

BITS = 64


@dataclass(frozen=True)
class Sketched:
    """Sets that were read from files, with the long codes of each one's windows."""

    names: list[str]
    labels: list[str] | None
    long_codes: list[np.ndarray]

    def __len__(self) -> int:
        return len(self.names)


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
        if are_paths(sets):
            sketcher = models.untrained(*listing(absolute_paths(sets), None), features)
        else:
            pooled = isinstance(sets, data.PatchSets)
            sets = sets if pooled else data.as_sets(sets)
            sketcher = models.Sketcher(sets.preprocessing, None if pooled else sets.features)
        long_codes = np.concatenate([*_long_codes(sketcher, sets, progress)])
        return cls.of(sketcher, sketches.Scanner.fit(scanning.spread(long_codes), bits, seed))

    @classmethod
    def of(cls, sketcher: models.Sketcher, scanner: sketches.Scanner) -> Self:
        return cls(sketcher.preprocessing, sketcher.width, scanner)

    def read(self, paths: Paths) -> Sketched:
        """The sets at some paths, with their names and labels."""
        names, labels, long_codes = zip(*_read(self, paths, False), strict=True)
        return Sketched([*names], [x or "" for x in labels] if any(labels) else None, [*long_codes])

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
        return unit(self.scanner.features(long_codes).mean(0))

    def __repr__(self) -> str:
        return f"SketchHasher({self.bits} bits)"


def _read(
    sketcher: models.Sketcher, paths: Paths, progress: bool
) -> Iterator[tuple[str, str | None, np.ndarray]]:
    plain = models.Sketcher(sketcher.preprocessing, sketcher.width)
    for batch in reading.queries(plain, absolute_paths(paths), None, progress):
        yield from ((each.name, each.label, sketches.rounded(each.long_codes)) for each in batch)


def _long_codes(
    sketcher: models.Sketcher, sets: Any, progress: bool = False
) -> Iterable[np.ndarray]:
    """The rounded long codes of each set's windows."""
    if isinstance(sets, Sketched):
        return sets.long_codes
    if isinstance(sets, data.PatchSets):  # they keep only sums, but their tokens are cached
        if sets.names is None:
            raise ValueError("these sets have no files: pass the paths of clips or photos")
        return (each for name in sets.names for each in _long_codes(sketcher, str(name)))
    if are_paths(sets):
        return (long_codes for _, _, long_codes in _read(sketcher, sets, progress))
    sets = data.as_sets(sets)
    if isinstance(sketcher.preprocessing, Extractor):
        raise ValueError("this encoder reads files through a network: pass it their paths")
    if sets.features != sketcher.width:
        raise ValueError(
            f"the encoder was fitted on {sketcher.width} features, but these sets have "
            f"{sets.features}"
        )
    return sketches.of_sets(data.checked(sets))[:, None]
