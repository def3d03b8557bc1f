"""An archive with no labels, beside Faiss on mean tokens. Neither side has its clips cached."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import faiss
import numpy as np

from benchmarks import startup
from benchmarks.loading import write_clips
from benchmarks.timing import Options, Row, compare
from experiments.mean_token import embedder
from spdjax import Archive

_PEER = "Faiss on mean tokens from transformers, in bfloat16"
_SCRIPT = """
import sys, faiss
from experiments.mean_token import embedder
print(faiss.read_index(sys.argv[1]).search(embedder(bfloat16=True)(sys.argv[2])[None], 1)[1].item())
"""


def rows(options: Options) -> Iterator[Row]:
    if options.quick:
        return
    startup.compile_sources()
    with tempfile.TemporaryDirectory() as scratch:
        folder, embed = Path(scratch), embedder(bfloat16=True)
        if options.data:
            kind, clips = (
                "UCF-101",
                sorted((options.data / "ucf10").absolute().rglob("*.mp4"))[::31],
            )
        else:
            kind, clips = "synthetic", sorted(write_clips(folder, 24, 175).rglob("*.mp4"))

        def index() -> int:
            with patch.dict(os.environ, SPDJAX_CACHE=tempfile.mkdtemp(dir=folder)):
                return Archive(folder / "ours", replace=True).add(clips).sets

        def index_by_peer() -> int:
            features = np.array([*map(embed, clips)])
            faiss.normalize_L2(features)
            (flat := faiss.IndexFlatIP(features.shape[1])).add(features)
            faiss.write_index(flat, str(folder / "theirs"))
            return flat.ntotal

        def search() -> int:
            command = "-m", "spdjax", "search", folder / "ours", clips[1], "--json"
            printed = startup.python(*command, SPDJAX_CACHE=tempfile.mkdtemp(dir=folder))
            return clips.index(Path(json.loads(printed)["results"][0]["matches"][0]["name"]))

        def search_by_peer() -> int:
            return int(startup.python("-c", _SCRIPT, folder / "theirs", clips[1]))

        work = f"`Archive.add` of {len(clips)} {kind} clips"
        yield compare(work, index, {_PEER: index_by_peer}, _equal)
        work = "`spdjax search` of one such clip, as a whole process"
        yield compare(work, search, {_PEER: search_by_peer}, _equal)


def _equal(ours: Any, theirs: Any) -> None:
    np.testing.assert_equal(ours, theirs)
