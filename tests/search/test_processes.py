"""An index over two real processes, on loopback. Run as a script, this file is one of them."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

from spdjax import Index

CODES = np.random.default_rng(0).integers(0, 256, (1500, 1), np.uint8)
QUERIES, LABELS = CODES[:4], CODES[:, 0] % 3
SHARES = [slice(0, 1201), slice(1201, 1500)]
NAMES = np.array([f"clip {i}" for i in range(1500)])


def test_two_processes_answer_as_one(tmp_path):
    Index.from_codes(CODES, np.arange(1500) << 33).save(tmp_path / "whole")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {name: x for name, x in os.environ.items() if "proxy" not in name.lower()}
    environment |= {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
    commands = [[sys.executable, __file__, address, str(process)] for process in range(2)]
    workers = [subprocess.Popen(x, cwd=tmp_path, env=environment) for x in commands]
    try:
        assert [worker.wait(600) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()


def work(address, process):
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, 2, process, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    mesh = jax.make_mesh((4,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))
    mine = SHARES[process]

    def same(index, whole, **options):
        np.testing.assert_equal(*(x.search(QUERIES, 32, **options) for x in (index, whole)))

    index = Index.from_codes(CODES[mine], labels=LABELS[mine], mesh=mesh)
    whole = Index.from_codes(CODES, labels=LABELS)
    assert len(index) == [1201, 299][process]
    same(index, whole)
    same(index, whole, allowed=range(1300, 1340))  # nothing of the first share
    np.testing.assert_array_equal(index.classify(QUERIES, 32), whole.classify(QUERIES, 32))
    np.testing.assert_equal(index.radius_search(QUERIES, 0), whole.radius_search(QUERIES, 0))

    named = Index.from_codes(CODES[mine], NAMES[mine].tolist(), mesh=mesh)
    with pytest.raises(ValueError, match="its own shard"):
        named.save("named")
    named.save("named.{process}")
    same(Index.load("named.{process}", mesh=mesh), Index.from_codes(CODES, NAMES))

    halves = Index.load("whole", mesh=mesh)
    assert len(halves) == 750
    same(halves, Index.load("whole"))


if __name__ == "__main__":
    work(sys.argv[1], int(sys.argv[2]))
