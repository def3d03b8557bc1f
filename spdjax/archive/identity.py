"""Knowing a set's files again, while reading as little of them as possible."""

import os
from pathlib import Path
from typing import NamedTuple

import xxhash

from spdjax.data.patches import fingerprint
from spdjax.data.sources import Source

_SAMPLE_BYTES = 2**14


class Identity(NamedTuple):
    """Three tests of whether files are the same, from the cheapest to the surest."""

    stamp: str  # their sizes and times: equal for a file that nobody has written to
    sample: str  # a hash of a few pieces: with an equal stamp, it recognises a file that has moved
    digest: str  # a hash of every byte: it recognises a file whose time changed, as in a copy


def identify(source: Source) -> Identity:
    return Identity(stamp(source), sample(source), fingerprint(source))


def stamp(source: Source) -> str:
    statuses = [*map(os.stat, source.files)]
    details = str([(status.st_size, status.st_mtime_ns) for status in statuses]).encode()
    return f"{sum(status.st_size for status in statuses)}:{xxhash.xxh3_64_hexdigest(details)}"


def sample(source: Source) -> str:
    hashed = xxhash.xxh3_64()
    for name in source.files:
        with open(name, "rb", buffering=0) as file:  # noqa: PTH123
            size = os.fstat(file.fileno()).st_size
            hashed.update(str(size).encode())
            for place in sorted({max(size - _SAMPLE_BYTES, 0) * half // 2 for half in range(3)}):
                file.seek(place)
                hashed.update(file.read(_SAMPLE_BYTES))
    return hashed.hexdigest()


def size_in(known_stamp: str) -> str:
    return known_stamp.partition(":")[0]


def could_be(path: str, known_stamp: str) -> bool:
    """Whether something at `path` fits a stamp, by its size alone."""
    try:
        size = Path(path).stat().st_size
    except OSError:
        return False
    return not known_stamp or Path(path).is_dir() or size_in(known_stamp) == str(size)
