"""Whole commands, beside scripts of the same library calls.

The first call of each command starts from an empty compilation cache.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import startup
from benchmarks.loading import write_clips
from benchmarks.timing import Options, Row, compare

_PEER = "a script of the same library calls, with no compilation cache"
_CLIPS = 12


class _Job(NamedTuple):
    subject: str
    arguments: str
    script: str  # leaves its `answer`
    answer: Callable[[Any], Any]  # the same, from the command's JSON


_JOBS = {
    "train": _Job(
        f"{_CLIPS} synthetic clips, on pixels",
        "clips -o model --force --features pixels",
        "m = fit(data.load('clips')); m.save('other'); answer = m.history['accuracy'][-1].item()",
        lambda record: record["training_accuracy"],
    ),
    "index": _Job(
        f"{_CLIPS} synthetic clips",
        "model clips -o index --force",
        "i = Index(load('model')); s = data.load('clips'); i.add(s, s.names, s.labels); "
        "i.save('other'); answer = len(i)",
        lambda record: record["sets"],
    ),
    "evaluate": _Job(
        f"{_CLIPS} synthetic clips",
        "model clips",
        "from spdjax import metrics; m = load('model'); s = data.load('clips'); i = Index(m); "
        "i.add(s); answer = [metrics.accuracy(m.predict(s), s.labels), float(metrics."
        "mean_average_precision(i.distances(s), s.labels, s.labels, leave_one_out=True))]",
        lambda record: [record["accuracy"], record["map"]],
    ),
    "search": _Job(
        "a synthetic clip",
        "index clips/class0/0.mp4",
        "answer = load('index').search(data.load('clips/class0/0.mp4'))[0][0].tolist()",
        lambda record: [match["distance"] for match in record["results"][0]["matches"]],
    ),
    "classify": _Job(
        "a synthetic clip",
        "model clips/class0/0.mp4",
        "answer = load('model').predict(data.load('clips/class0/0.mp4')).item()",
        lambda record: record["results"][0]["label"],
    ),
}


def rows(options: Options) -> Iterator[Row]:
    if options.quick:
        return
    startup.compile_sources()
    with tempfile.TemporaryDirectory() as scratch:
        write_clips(Path(scratch, "clips"), _CLIPS)
        yield from (_row(name, job, scratch) for name, job in _JOBS.items())


def _row(name: str, job: _Job, folder: str) -> Row:
    def run(program: str, *arguments: str, cache: str = "") -> Any:
        program = f"import json, os, sys, spdjax; os.chdir({folder!r}); {program}"
        return json.loads(
            startup.python("-c", program, *arguments, JAX_COMPILATION_CACHE_DIR=cache)
        )

    def agree(ours: Any, theirs: Any) -> str:
        np.testing.assert_equal(job.answer(ours), theirs)
        return startup.floor()

    command = ["from spdjax.cli import main; sys.exit(main())", name, *job.arguments.split()]
    script = f"from spdjax import Index, data, fit, load; {job.script}; print(json.dumps(answer))"
    ours = partial(run, *command, "--json", cache=f"{folder}/compiled/{name}")
    work = f"`spdjax {name}` of {job.subject}, as a whole process"
    return compare(work, ours, {_PEER: partial(run, script)}, agree)
