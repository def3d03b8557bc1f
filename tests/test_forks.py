"""A forked worker gives the right answer or a clear error, and never hangs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SCRIPT = """
import multiprocessing, sys
import jax, numpy as np, spdjax

def attempt(call):
    try:
        return np.asarray(eval(call)).tolist()
    except RuntimeError as error:
        assert "spawn" in str(error), error
        return "refused"

def in_a_fork(*calls):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map_async(attempt, calls).get(timeout=200)

folder = sys.argv[1]
model, index = spdjax.load(f"{folder}/default.spdjax"), spdjax.load(f"{folder}/clips.index")
frames = spdjax.load(f"{folder}/expected")["frames"]
sets = spdjax.data.ImageSets.from_arrays(frames, index.labels)
x, saved = spdjax.load(f"{folder}/encoders")
fitted = {type(encoder).__name__: encoder for encoder, _ in saved}

early = in_a_fork("model.predict(sets)")
assert early == [model.predict(sets).tolist()]

key, on_device = jax.random.key(0), jax.numpy.asarray(x)
on_the_host = ["spdjax.Index.from_codes([5, 6]).search([6], 2)"]
assert in_a_fork(*on_the_host) == list(map(attempt, on_the_host))
in_jax = [
    "model.predict(sets)",
    "index.search(sets)",
    "spdjax.fit(sets)",
    "spdjax.baselines.CDL.fit(sets)",
    "spdjax.estimators.SPDHashClassifier().fit(sets, sets.labels)",
    "spdjax.encoders.LSH.fit(key, x)",
    "fitted['PQ'].encode(x)",
    "fitted['PQ'].decode(np.zeros((1, 1), np.uint8))",
    "fitted['ITQ'].encode(x)",
    "fitted['ITQ'].encode(on_device)",
    "spdjax.search.top_k(index.codes, index.codes, 1)",
]
assert (answers := in_a_fork(*in_jax)) == ["refused"] * len(in_jax), answers
"""


def test_forked_workers_work_or_are_told_to_spawn():
    fixtures = Path(__file__).with_name("fixtures") / "format-2"
    line = [sys.executable, "-W", "ignore", "-c", SCRIPT, fixtures]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run(line, env=environment, cwd=Path(__file__).parents[1], check=True)
