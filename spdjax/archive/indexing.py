"""Read sets into an archive, and save the work every few seconds."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

import numpy as np

from spdjax import storage
from spdjax.archive import plans, scanning
from spdjax.archive.catalogue import Catalogue
from spdjax.archive.file import File
from spdjax.archive.jobs import Job
from spdjax.archive.listing import Listed, Skipped
from spdjax.archive.pages import Entry
from spdjax.archive.reading import read
from spdjax.data.sources import Note
from spdjax.progress import track

SAVE_EVERY = 15.0  # seconds


@dataclass
class Run:
    """One `add` or `update`."""

    file: File
    note: Note | None
    progress: bool
    # The paths of a first run. The archive keeps them until it ends, so that it can be resumed.
    building: list[str] = field(default_factory=list)
    added: int = 0  # windows
    skipped: list[Skipped] = field(default_factory=list)

    def index(self, unread: list[Listed]) -> None:
        """Read and save these sets. A video that an earlier run left half read is resumed."""
        if not (jobs := [Job(listed, storing=True) for listed in unread]):
            return
        if self.file.exists():
            with self.file.reading() as catalogue:
                for job in jobs:
                    _resume(job, catalogue)
        for _ in track(self._saving(jobs), "Indexing", self.progress, len(jobs)):
            pass

    def _saving(self, jobs: list[Job]) -> Iterator[Job]:
        """Yield each job as it ends."""
        unsaved, due = dict.fromkeys(jobs, False), time.monotonic() + SAVE_EVERY
        try:
            with closing(read(self.file.model, jobs, self.note)) as steps:
                for ended in steps:
                    unsaved |= dict.fromkeys(ended, True)
                    yield from ended
                    if time.monotonic() > due:
                        self._save(unsaved)
                        due = time.monotonic() + SAVE_EVERY
        except KeyboardInterrupt:
            with suppress(OSError):
                self._save(unsaved)
            raise
        self._save(unsaved)

    def _save(self, unsaved: dict[Job, bool]) -> None:
        """Save the jobs that have ended, which leave `unsaved`, and drafts of the others."""
        ended = [job for job, has_ended in unsaved.items() if has_ended]
        drafts = [job for job, has_ended in unsaved.items() if not has_ended and job.is_draft]
        whole = [job for job in ended if not job.error]
        if whole or drafts or (ended and self.file.exists()):
            with self.file.writing() as catalogue:
                catalogue.head.building = self.building or catalogue.head.building
                for job in drafts:
                    _draft(job, catalogue)
                for job in ended:
                    catalogue.discard_draft(job.listed.path)
                self.added += _replace(ended, catalogue)
                due = scanning.is_due(catalogue, self.added)
            if due:  # this can take a while, so the work above is saved first
                with self.file.writing() as catalogue:
                    scanning.learn_if_due(catalogue, self.added)
        self.skipped += [Skipped(job.listed.path, job.reason) for job in ended if job.error]
        for job in ended:
            del unsaved[job]
            job.pieces.clear()


def _replace(jobs: list[Job], catalogue: Catalogue) -> int:
    """Put the jobs' sets in the place of those at their paths, and count the new windows."""
    paths, labels = {job.listed.path for job in jobs}, {}

    def drop(entry: Entry) -> Entry | None:
        if catalogue.path(entry) not in paths:
            return entry
        labels[catalogue.name(entry)] = entry.label
        return None

    catalogue.revise(drop)
    entries, counts, pieces = [], [], []
    for job in (job for job in jobs if not job.error):
        shared = plans.placed(Entry("", "", "", "", *job.identity), job.listed, catalogue)
        for part, label, count in job.sets:
            label = shared.label or label or labels.get(job.listed.path + part, "")
            entries.append(shared._replace(part=part, label=label))
            counts.append(count)
        pieces += job.pieces
    if not entries:
        return 0
    windows, model_codes = map(np.concatenate, zip(*pieces, strict=True))
    short_codes = scanning.short_codes(catalogue.scanner, windows)
    catalogue.append(entries, np.array(counts), windows, model_codes, short_codes)
    return len(windows)


def _draft(job: Job, catalogue: Catalogue) -> None:
    """Save the pieces of a half-read video that its draft lacks."""
    path, drafts = job.listed.path, catalogue.head.drafts
    if path not in drafts or drafts[path][0] != job.identity.digest:
        catalogue.discard_draft(path)
        drafts[path] = [job.identity.digest, []]
    keys = drafts[path][1]
    for windows, codes in job.pieces[len(keys) :]:
        catalogue.head.window_type = windows.dtype.descr
        keys.append(catalogue.keep([storage.dumps([windows.view(np.uint8), codes])]))


def _resume(job: Job, catalogue: Catalogue) -> None:
    job.drafted, keys = catalogue.head.drafts.get(job.listed.path, ("", []))
    for key in keys:
        windows, codes = storage.loads(catalogue.store.get(key), list)
        job.pieces.append((windows.view(catalogue.window_type), codes))
