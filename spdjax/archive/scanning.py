"""When an archive learns its short codes, and learns them again as it grows."""

from dataclasses import replace

import numpy as np
from jaxtyping import UInt8

from spdjax import storage
from spdjax.archive.catalogue import Catalogue
from spdjax.sketches import Scanner
from spdjax.threads import slices

BITS = 256
FEW = 2048  # up to this many windows, a search compares all long codes, and needs no short ones
SAMPLE = 2048  # windows that are learned from
_CHEAP = 2**13  # windows, which take a few seconds to encode again
_READING_COST = 200  # reading a window from a video costs more than encoding this many again
_BATCH = 4096  # windows


def short_codes(scanner: Scanner | None, long_codes: np.ndarray) -> UInt8[np.ndarray, "n _"]:
    return scanner.encode(long_codes) if scanner else np.zeros((len(long_codes), 0), np.uint8)


def spread(values: np.ndarray, most: int = SAMPLE) -> np.ndarray:
    """Up to `most` of the values, evenly spread."""
    return values if len(values) <= most else values[np.arange(most) * len(values) // most]


def sample(catalogue: Catalogue, most: int = SAMPLE) -> np.ndarray:
    """Up to `most` long codes, from all over the archive."""
    keys = catalogue.keys()
    return catalogue.windows(spread(keys[keys > 0], most))


def is_due(catalogue: Catalogue, added: int | None) -> bool:
    """Whether the short codes should be made again, as they are once half of the windows are new.

    A run that has `added` only a few windows to a large archive leaves that to a later one.
    """
    head, counts = catalogue.head, catalogue.column("counts")
    total = int(counts[catalogue.column("firsts") > 0].sum())
    affordable = added is None or total <= max(_CHEAP, _READING_COST * added)
    return total > FEW and (not head.scanner or (2 * head.unlearned >= total and affordable))


def learn_if_due(catalogue: Catalogue, added: int | None) -> None:
    """Make the short codes again from the long ones, if `is_due`."""
    if not is_due(catalogue, added):
        return
    head, keys = catalogue.head, catalogue.keys()
    scanner = Scanner.fit(sample(catalogue), BITS)
    encoded, known = np.zeros((len(keys), BITS // 8), np.uint8), np.flatnonzero(keys)
    for some in slices(len(known), _BATCH):
        encoded[known[some]] = scanner.encode(catalogue.windows(keys[known[some]]))
    ends = np.cumsum([len(page.short_codes) for page in catalogue.pages])
    pages = zip(catalogue.pages, np.split(encoded, ends[:-1]), strict=True)
    catalogue.set_pages([replace(page, short_codes=codes) for page, codes in pages])
    if head.scanner:
        catalogue.store.delete(head.scanner)
    head.scanner, head.unlearned = catalogue.keep([storage.dumps(scanner)]), 0
    catalogue.scanner = scanner
