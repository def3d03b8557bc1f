"""Where a search runs: on this CPU, on devices, or in several processes."""

import jax
import numpy as np
from jax.sharding import Mesh

from spdjax import devices
from spdjax.distances import Queries
from spdjax.search import host, processes
from spdjax.search.queries import check_match, entries, far
from spdjax.search.resident import Resident
from spdjax.search.selection import Found, merge


class Engine:
    def __init__(self, mesh: Mesh | None, device_bytes: int | None) -> None:
        self.mesh, self.device_bytes = mesh, device_bytes
        self.distributed = mesh is not None and mesh.is_multi_process
        if mesh and self.distributed:
            spanned = len({device.process_index for device in mesh.devices.flat})
            if spanned != jax.process_count():
                raise ValueError(
                    f"the mesh spans {spanned} of {jax.process_count()} processes: give it devices "
                    "of one process, or of all"
                )
        self._resident: Resident | None = None

    def gather(self, array: np.ndarray) -> list[np.ndarray]:
        """The `array` of each process that holds a share."""
        return processes.gather(array) if self.distributed else [array]

    def search(
        self,
        queries: Queries,
        codes: np.ndarray,
        values: np.ndarray,
        k: int,
        allowed: np.ndarray | None,
    ) -> Found:
        """The distances and `values` of the `k` nearest allowed rows, or of all if they are fewer."""
        count = len(entries(queries))
        mine = min(k, len(codes) if allowed is None else np.count_nonzero(allowed))
        if len(codes):
            check_match(queries, codes)
        if mine and count:
            distances, rows = self._search_share(queries, codes, int(mine), allowed)
        else:
            distances, rows = (np.zeros((count, mine), t) for t in (far(queries).dtype, np.int64))
        found = distances, np.asarray(values)[rows]
        if not self.distributed:
            return found
        shares = zip(*map(self.gather, found), strict=True)
        return merge([share for share in shares if share[0].size] or [found], k)

    def _search_share(
        self, queries: Queries, codes: np.ndarray, k: int, allowed: np.ndarray | None
    ) -> Found:
        places = tuple(self.mesh.local_devices) if self.mesh else (devices.current(),)
        if not self.mesh and places[0].platform == "cpu":
            return host.search(queries, np.asarray(codes), k, allowed)
        resident = self._resident
        if resident is None or resident.codes is not codes or resident.devices != places:
            resident = self._resident = Resident(codes, places, self.device_bytes)
        return resident.search(queries, k, allowed)
