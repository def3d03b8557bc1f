"""Where a search runs: on this CPU, on devices, or in several processes."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from spdjax import devices, forks, processes
from spdjax.distances import Scannable
from spdjax.search import host
from spdjax.search.resident import Resident
from spdjax.search.selection import Found, merge


class Engine:
    """Searches this process's shard of the codes, and merges in the other processes' results."""

    def __init__(self, mesh: Mesh | None, device_bytes: int | None) -> None:
        self.mesh, self.device_bytes = mesh, device_bytes
        self.shards = 1 if mesh is None else len({x.process_index for x in mesh.devices.flat})
        if self.shards > 1 and self.shards != jax.process_count():
            raise ValueError(
                f"the mesh spans {self.shards} of {jax.process_count()} processes: give it devices "
                "of one process, or of all"
            )
        self.shard = jax.process_index() if self.shards > 1 else 0
        self._resident: Resident | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.mesh, self.device_bytes)  # a copy omits the codes on the devices

    def gather(self, array: np.ndarray) -> list[np.ndarray]:
        """Collect `array` from every process that holds a shard."""
        return processes.gather(array) if self.shards > 1 else [array]

    def search(
        self, codes: np.ndarray, values: np.ndarray, allowed: Any, queries: Scannable, k: int
    ) -> Found:
        """The distances and `values` of the `k` nearest allowed rows, or of all if fewer."""
        count = len(queries.entries)
        mine = int(min(k, len(codes) if allowed is None else np.count_nonzero(allowed)))
        if mine and count:
            distances, rows = (x[:, :mine] for x in self._search_shard(queries, codes, k, allowed))
        else:
            distances = np.zeros((count, mine), queries.upper_bound.dtype)
            rows = np.zeros((count, mine), np.int64)
        found = distances, np.asarray(values)[rows]
        shards = zip(*map(self.gather, found), strict=True)
        return merge([shard for shard in shards if shard[0].size] or [found], k)

    def _search_shard(self, queries: Scannable, codes: np.ndarray, k: int, allowed: Any) -> Found:
        if self.mesh is None and devices.on_cpu():
            return host.search(queries, np.asarray(codes), k, allowed)
        forks.require_jax()
        places = (devices.current(),) if self.mesh is None else tuple(self.mesh.local_devices)
        resident = self._resident
        if resident is None or resident.codes is not codes or resident.devices != places:
            resident = self._resident = Resident(codes, places, self.device_bytes)
        return resident.search(queries, k, allowed)
