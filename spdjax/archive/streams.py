"""Stream clips and photos through a pretrained network, several at a time, into windows."""

import itertools
import math
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from spdjax import data, devices, linalg, sketches
from spdjax.archive import models
from spdjax.archive.jobs import Job, duration
from spdjax.archive.listing import Listed
from spdjax.data.extracting import pictures_in, pooled
from spdjax.data.finding import find
from spdjax.data.patches import Chunk, chunks
from spdjax.data.pictures import is_clip
from spdjax.data.sources import Item, Note, is_stored
from spdjax.threads import CORES

_PIECE = 8  # windows. A trained model sees a clip with fewer as one set, as `predict` does.
_BRIEF, _PHASES = 5.5, 3  # a query of up to so many seconds is also read so many times as densely
_WORKERS = min(CORES + 1, 16)  # while one waits for the network, the others decode


def read(model: Any, jobs: list[Job], note: Note | None) -> Iterator[list[Job]]:
    """Do the jobs, and at least once a second yield those that have ended."""
    model.preprocessing.moved(model.preprocessing.name)  # missing weights are no fault of a file
    threads = int(len(jobs) >= _WORKERS)
    reader = _Reader(model, note or warnings.warn, threads, devices.current())
    waiting = iter(jobs)
    running: dict[Future[None], Job] = {}
    with linalg.lapack.single_threaded(), ThreadPoolExecutor(_WORKERS) as pool:
        try:
            while True:
                for job in itertools.islice(waiting, _WORKERS - len(running)):
                    running[pool.submit(reader.do, job)] = job
                if not running:
                    return
                done, _ = wait(running, timeout=1, return_when=FIRST_COMPLETED)
                for future in done:
                    future.result()
                yield [running.pop(future) for future in done]
        finally:
            reader.stopped.set()


@dataclass
class _Reader:
    model: Any
    note: Note
    threads: int  # of each video decoder, where 0 is one for each core
    device: jax.Device  # the caller's choice does not reach other threads by itself
    stopped: threading.Event = field(default_factory=threading.Event)

    def do(self, job: Job) -> None:
        try:
            job.begin()
            for part, label, item in _items(job.listed):
                before, end = job.count if job.sets else 0, duration(item) or math.inf
                with jax.default_device(self.device):
                    self._read(job, item, end)
                    if not job.storing and end <= _BRIEF:
                        job.shifted = self._shifted(item)
                if job.count == before:
                    raise ValueError(f"cannot read {job.listed.path}{part}: all of it is blank")
                job.sets.append((part, label, job.count - before))
        except (OSError, ValueError) as error:
            job.error = error

    def _read(self, job: Job, item: Item, end: float) -> None:
        # A draft's last window is made again and dropped, so that the next ones line up with it.
        resuming = is_clip(item) and bool(job.pieces)
        start = float(job.pieces[-1][0]["start"][-1]) if resuming else 0.0
        digest = job.identity.digest if item is job.listed.source else None
        options: Any = {"contents": digest, "note": self.note, "threads": self.threads}
        short = not resuming
        with closing(chunks(item, self.model.preprocessing, start, **options)) as stream:  # type: ignore[type-var]
            going = itertools.takewhile(lambda _: not self.stopped.is_set(), stream)
            windows = itertools.islice(sketches.windows(going, start), int(resuming), None)
            while (piece := list(itertools.islice(windows, _PIECE))) and not self.stopped.is_set():
                long_codes = np.stack([*map(sketches.of_window, piece)])
                long_codes["end"] = np.minimum(long_codes["end"], end)
                short = short and len(piece) < _PIECE
                if not models.is_trained(self.model):
                    codes = models.codes_without_training(self.model, long_codes)
                elif short:
                    whole = chunks(item, self.model.preprocessing, whole=False, contents=digest)
                    codes = self._encoded([list(whole)]).repeat(len(piece), 0)
                else:
                    codes = self._encoded(piece)
                kept = sketches.rounded(long_codes) if job.storing else long_codes
                job.pieces.append((kept, codes))

    def _shifted(self, clip: Item) -> list[np.ndarray]:
        """A clip's long codes from frames at several sets of instants.

        The frames that an archive kept can lie between the query's own. A brief query of a brisk
        action would then match another repetition of it as well as its own moment.
        """
        extractor = self.model.preprocessing
        every = extractor.every / _PHASES
        dense = chunks(clip, extractor.replace(every=every), threads=self.threads)
        streams = sketches.phases(dense, every, _PHASES)
        return [np.stack([*map(sketches.of_window, sketches.windows(each))]) for each in streams]

    def _encoded(self, runs: list[list[Chunk]]) -> np.ndarray:
        extractor = self.model.preprocessing
        width = extractor.network.width
        each = (pooled(run, width, timed=run[0].times is not None) for run in runs)
        sets = data.PatchSets.joined(each, len(runs), width, preprocessing=extractor)
        return self.model.encode(sets)


def _items(listed: Listed) -> Iterator[tuple[str, str, Item]]:
    """The part, the label and the pictures of each set at a path."""
    if not is_stored(listed.source):
        yield "", "", listed.source
        return
    found = find([listed.one_set_unless_alone])
    labels = found.labels if listed.may_hold_many else None
    for row, (name, item) in enumerate(zip(found.names, found.items, strict=True)):
        label = "" if labels is None else str(labels[row])
        yield name.removeprefix(str(listed.source.path)), label, pictures_in(item, name)
