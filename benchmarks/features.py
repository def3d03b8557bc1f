"""From files to codes through DINOv2, beside its mean token from `transformers`.

Every call starts from an empty cache of tokens. The two sides are different methods, so their codes
are not compared: `python -m experiments.clips` measures how good each is.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import spdjax
from benchmarks import startup
from benchmarks.loading import write_clips
from benchmarks.timing import Options, Row, measure, timed
from experiments.mean_token import embedder
from spdjax.data.finding import find


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        kinds = {"synthetic 640×360 clips": write_clips(Path(scratch, "clips"), 8, frames=150)}
        if options.data:
            kinds = {"UCF-101 clips": options.data / "ucf10", "LFW sets": options.data / "lfw"}
        for kind, folder in kinds.items():
            found, count = find(folder), 12 if options.quick else 30
            chosen = np.random.default_rng(0).permutation(len(found.names))[:count]
            paths = [found.names[row] for row in chosen]
            model = spdjax.fit(paths, np.arange(len(paths)) % 2, groups=np.arange(len(paths)))
            yield from _encoding(f"{len(paths)} {kind}, from files to codes", model, paths, scratch)
        yield _process(model, paths[0], Path(scratch))


def _encoding(work: str, model: spdjax.SetHasher, paths: list[str], scratch: str) -> Iterator[Row]:
    def ours() -> np.ndarray:
        with mock.patch.dict(os.environ, SPDJAX_CACHE=tempfile.mkdtemp(dir=scratch)):
            return model.encode(paths)

    def theirs(embed: Any, some: list[str]) -> np.ndarray:
        return np.packbits(np.stack([*map(embed, some)])[:, :64] > 0, -1)

    seconds, first, _ = measure(ours)
    for precision in ("bfloat16", "float32"):
        embed = embedder(bfloat16=precision == "bfloat16")
        embed(paths[0])
        peer_seconds = timed(partial(theirs, embed, paths))[0]
        each = [round(1e3 * total / len(paths)) for total in (seconds, peer_seconds)]
        note = f"{each[0]} ms each, against {each[1]}"
        yield Row(work, seconds, first, f"transformers in {precision}", peer_seconds, note)


def _process(model: spdjax.SetHasher, query: str, folder: Path) -> Row:
    """A whole process that classifies one set that it has not seen, with its programs cached."""
    startup.compile_sources()
    model.save(folder / "model")
    environment = {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"), "SPDJAX_CACHE_GB": "0"}
    command = "-m", "spdjax", "classify", str(folder / "model"), query, "--json"
    seconds, first, answer = measure(
        partial(startup.python, *command, SPDJAX_CACHE=str(folder / "empty"), **environment)
    )
    script = f"from experiments.mean_token import embedder; embedder(bfloat16=True)({query!r})"
    peer_seconds = measure(partial(startup.python, "-c", script))[0]
    if len(json.loads(answer)["results"]) != 1:
        raise ValueError(f"{query} is not one set")
    work = "`spdjax classify` of one new set, as a whole process"
    return Row(work, seconds, first, "a script on transformers", peer_seconds)
