"""Read sets as pixels, features or matrices, many at a time. Each set is one window."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from spdjax import codes, data, sketches
from spdjax.archive import models
from spdjax.archive.jobs import Job, duration
from spdjax.data.conforming import check_lengths, load_as
from spdjax.data.sources import Note

_MOST_SETS, _MOST_BYTES = 512, 2**25  # in a batch


def read(model: Any, jobs: list[Job], note: Note | None) -> Iterator[list[Job]]:
    """Do the jobs, and yield each batch of them as it ends."""

    def attempt(batch: list[Job]) -> None:
        try:
            for job in batch:
                job.begin()
            sources = [job.listed.one_set_unless_alone for job in batch]
            sets = load_as(model.preprocessing, models.width(model), sources, True, note=note)
            check_lengths(sets, note, refuse=len(jobs) == 1)
            _describe(model, sets, batch)
        except (OSError, ValueError) as error:
            if len(batch) == 1:
                batch[0].error = error
            else:  # halving finds the bad files in few steps
                attempt(batch[: len(batch) // 2])
                attempt(batch[len(batch) // 2 :])

    for batch in _batches(jobs):
        attempt(batch)
        yield batch


def _batches(jobs: list[Job]) -> Iterator[list[Job]]:
    """An array file that may hold many sets is a batch by itself."""
    batch: list[Job] = []
    size = 0
    for job in jobs:
        apart = job.listed.may_hold_many
        if batch and (apart or size > _MOST_BYTES or len(batch) == _MOST_SETS):
            yield batch
            batch, size = [], 0
        batch.append(job)
        with suppress(OSError):
            size += _MOST_BYTES + 1 if apart else sum(map(os.path.getsize, job.listed.source.files))
    if batch:
        yield batch


def _describe(model: Any, sets: data.Sets, jobs: list[Job]) -> None:
    if models.is_trained(model):
        sketched = sketches.of_sets(sets, features := model.features(sets))
        model_codes = codes.from_signs(features)
    else:
        model_codes = models.codes_without_training(model, sketched := sketches.of_sets(sets))
    if jobs[0].listed.may_hold_many:
        labels = [""] * len(sets) if sets.labels is None else sets.labels.astype(str).tolist()
        own = len(str(jobs[0].listed.source.path))
        parts = [name[own:] for name in np.asarray(sets.names).tolist()]
        jobs[0].sets = [(part, label, 1) for part, label in zip(parts, labels, strict=True)]
        jobs[0].pieces = [(sketched, model_codes)]
        return
    for row, job in enumerate(jobs):
        if end := duration(job.listed.source):
            sketched["start"][row], sketched["end"][row] = 0, end
        job.sets, job.pieces = [("", "", 1)], [(sketched[[row]], model_codes[[row]])]
