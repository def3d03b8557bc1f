"""Where a search runs: on this CPU, on devices, or in several processes."""

import os
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from spdjax import devices, forks, processes
from spdjax.distances import Scannable
from spdjax.search import host
from spdjax.search.queries import check_match
from spdjax.search.resident import Resident
from spdjax.search.selection import Found, merge
from spdjax.storage import PathLike


class Engine:
    """Searches this process's share of the codes, and merges in the other processes' results."""

    def __init__(self, mesh: Mesh | None, device_bytes: int | None) -> None:
        self.mesh, self.device_bytes = mesh, device_bytes
        self.shares = 1 if mesh is None else len({x.process_index for x in mesh.devices.flat})
        if self.shares > 1 and self.shares != jax.process_count():
            raise ValueError(
                f"the mesh spans {self.shares} of {jax.process_count()} processes: give it devices "
                "of one process, or of all"
            )
        self.share = jax.process_index() if self.shares > 1 else 0
        self._resident: Resident | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.mesh, self.device_bytes)  # a copy leaves the devices' codes behind

    def gather(self, array: np.ndarray) -> list[np.ndarray]:
        """The `array` of each process that holds a share."""
        return processes.gather(array) if self.shares > 1 else [array]

    def own_file(self, path: PathLike) -> PathLike | None:
        """The file of this process's share, or None if `path` names one file for all."""
        if self.shares == 1:
            return path
        own = os.fspath(path).replace("{process}", f"{self.share}-of-{self.shares}")
        return None if own == os.fspath(path) else own

    def search(
        self, codes: np.ndarray, values: np.ndarray, allowed: Any, queries: Scannable, k: int
    ) -> Found:
        """Distances and `values` of the `k` nearest allowed rows, or of all if they are fewer."""
        if codes.shape[1]:
            check_match(queries, codes)
        count = len(queries.entries)
        mine = int(min(k, len(codes) if allowed is None else np.count_nonzero(allowed)))
        if mine and count:
            distances, rows = (x[:, :mine] for x in self._search_share(queries, codes, k, allowed))
        else:
            distances, rows = (np.zeros((count, mine), t) for t in (queries.far.dtype, np.int64))
        found = distances, np.asarray(values)[rows]
        shares = zip(*map(self.gather, found), strict=True)
        return merge([share for share in shares if share[0].size] or [found], k)

    def _search_share(self, queries: Scannable, codes: np.ndarray, k: int, allowed: Any) -> Found:
        if self.mesh is None and devices.on_cpu():
            return host.search(queries, np.asarray(codes), k, allowed)
        forks.require_jax()
        places = (devices.current(),) if self.mesh is None else tuple(self.mesh.local_devices)
        resident = self._resident
        if resident is None or resident.codes is not codes or resident.devices != places:
            resident = self._resident = Resident(codes, places, self.device_bytes)
        return resident.search(queries, k, allowed)
