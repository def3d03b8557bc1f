"""Share the files of one run among the processes of JAX's distributed runtime."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np

from spdjax import processes


class Team:
    """The processes of `jax.distributed`, which all see the archive and its files at one path.

    Each process holds a file lock while it reads its shard. It then takes each of the other locks
    in turn, and reads what is left of that shard. A lock dies with its process, so the survivors
    finish the work of one that is killed.

    Args:
        leave: Shut the runtime down once the work is shared out. Otherwise JAX ends every process
            soon after any one of them dies.
    """

    def __init__(self, leave: bool = False) -> None:
        self.rank, self.size, self._leave = jax.process_index(), jax.process_count(), leave

    def shards(self, archive: Path, prepare: Callable[[], None]) -> Iterator[slice]:
        """Have process 0 `prepare` the archive. Then yield each shard, while holding its lock."""
        from filelock import FileLock

        folder = archive.with_name(f".{archive.name}.shards")
        with FileLock(folder / str(self.rank)):
            _meet()
            if self.rank == 0:
                prepare()
            _meet()
            seen = all((folder / str(rank)).exists() for rank in range(self.size))
            if not all(processes.gather(np.array(seen))):
                raise OSError(f"the processes do not share {archive.parent}: use a common disk")
            if self._leave:
                jax.distributed.shutdown()
            yield slice(self.rank, None, self.size)
        for step in range(1, self.size):
            other = (self.rank + step) % self.size
            with FileLock(folder / str(other)):
                yield slice(other, None, self.size)
        shutil.rmtree(folder, ignore_errors=True)


def _meet() -> None:
    processes.gather(np.zeros(()))
