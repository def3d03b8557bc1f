"""Read files as a model does, for an archive or as queries."""

from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import UInt8

from spdjax.archive import batches, streams
from spdjax.archive.jobs import Job
from spdjax.archive.listing import listing
from spdjax.data.finding import EMPTY
from spdjax.data.sources import Note
from spdjax.features import Extractor
from spdjax.progress import track
from spdjax.threads import slices

_QUERY_BATCH = 128  # files


class Query(NamedTuple):
    name: str
    label: str | None
    long_codes: np.ndarray  # unrounded
    codes: UInt8[np.ndarray, "windows _"]  # by the trained model, if there is one
    shifted: list[np.ndarray]  # a short clip's long codes again, from frames at other instants


def read(model: Any, jobs: list[Job], note: Note | None) -> Generator[list[Job]]:
    """Do the jobs, and every few seconds yield those that have ended, even if there are none."""
    way = streams if isinstance(model.preprocessing, Extractor) else batches
    yield from way.read(model, jobs, note)


def queries(
    model: Any, paths: list[str], note: Note | None, progress: bool
) -> Generator[list[Query]]:
    """The sets at some paths, in order and in batches. A bad file is an error."""
    found, skipped = listing(paths, note)
    for name, reason in skipped:
        if name in paths or EMPTY not in reason:
            raise ValueError(f"cannot read {name}: {reason}")
        if note:
            note(f"Passed over {name}, which {EMPTY}.")
    parts = slices(len(found), _QUERY_BATCH)
    for some in track(parts, "Searching", progress and len(parts) > 1):
        jobs = [*map(Job, found[some])]
        with closing(read(model, jobs, note)) as steps:
            for job in (job for ended in steps for job in ended if job.error):
                raise job.error  # type: ignore[misc]
        yield [query for job in jobs for query in _queries(job)]


def _queries(job: Job) -> Generator[Query]:
    long_codes, codes = map(np.concatenate, zip(*job.pieces, strict=True))
    start = 0
    for part, label, count in job.sets:
        own, start = slice(start, start + count), start + count
        label = job.listed.source.label or label
        yield Query(job.listed.path + part, label or None, long_codes[own], codes[own], job.shifted)
