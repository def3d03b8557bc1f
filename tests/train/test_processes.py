"""Two real processes on loopback, each of which holds only its own sets."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import spdjax
from spdjax import storage

WORKER = """
import os, sys
import jax, numpy as np

port, rank, folder, fate = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]
jax.distributed.initialize(
    f"127.0.0.1:{port}", 2, rank, cluster_detection_method="deactivate",
    coordinator_bind_address=f"127.0.0.1:{port}", heartbeat_timeout_seconds=20,
)
import spdjax
from spdjax import data, storage
from spdjax.train import feed

arrays, labels, runs = storage.load(f"{folder}/share{rank}")
begun, epoch = [], feed.Feed.epoch

def watched(self, number):
    begun.append(number)
    if fate == "die" and rank == 1 and number == 3:
        os._exit(9)
    return epoch(self, number)

feed.Feed.epoch = watched
mesh = jax.make_mesh((2,), ("hosts",))
for run in runs:
    path = f"{folder}/{run['recipe']}"
    sets = data.ImageSets.from_arrays(arrays)
    hasher = spdjax.fit(sets, labels, mesh=mesh, checkpoint=f"{path}.checkpoint", **run)
    storage.save(f"{path}.{rank}", [hasher, begun[0]])
"""
RUNS = [{"recipe": recipe, "epochs": 6, "batch_size": 10} for recipe in ("paper", "default")]


def launch(folder, fate):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    commands = [[sys.executable, "-c", WORKER, *map(str, (port, i, folder, fate))] for i in (0, 1)]
    workers = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        return [worker.wait(600) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.skipif(sys.platform != "linux", reason="needs JAX's collectives on the CPU")
def test_two_processes_survive_a_death_and_match_one(problem, tmp_path):
    train, test = problem
    for rank, part in enumerate([train.take(slice(13)), train.take(slice(13, None))]):
        storage.save(tmp_path / f"share{rank}", [list(part), part.labels, RUNS])
    survivor, victim = launch(tmp_path, "die")
    assert victim == 9
    assert survivor != 0
    assert launch(tmp_path, "live") == [0, 0]

    for run in RUNS:
        alone = spdjax.fit(train, **run)
        for rank in (0, 1):
            shared, first_epoch = storage.load(tmp_path / f"{run['recipe']}.{rank}")
            assert first_epoch > 0
            assert_allclose(shared.predict_proba(test), alone.predict_proba(test), atol=5e-3)
            # ITQ's rounds are discrete, so rounding can move a few of the content bits.
            assert np.mean((shared.features(test) > 0) == (alone.features(test) > 0)) > 0.9
