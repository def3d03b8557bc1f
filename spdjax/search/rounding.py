"""Look-up tables rounded to 16 bits, which a CPU scans twice as fast. The result stays exact.

Rounded distances only choose the runs that are scored again. A run is dropped if it trails the k-th
best by more than the rounding can explain, and where too many are that close, nothing is rounded.
"""

import numpy as np

from spdjax.distances import Lookup
from spdjax.search.kernels import MIN_LANES, KernelScan
from spdjax.search.selection import Found, nearest, nearest_among, smallest

SPARE = 6  # runs kept beyond k, besides a quarter more


def nearest_by_tables(scan: KernelScan, k: int, run: int) -> Found:
    """The equal of `nearest`, for a scan by look-up tables."""
    tables, kept = scan.queries.entries, k + k // 4 + SPARE
    if len(tables) >= MIN_LANES and 8 * kept * run <= scan.rows:
        rounded, slack = _rounded(tables)
        least, runs = smallest(scan._replace(queries=Lookup(rounded)).minima(run), kept + 1)
        if (least[:, kept] - least[:, k - 1] > slack).all():
            return nearest_among(scan, runs[:, :kept], k, run)
    return nearest(scan, k, run)


def _rounded(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tables whose sums fit 16 bits, and by how many units two sums' difference may be wrong."""
    terms = tables.shape[1]
    low, high = tables.min(2).astype(float), tables.max(2).astype(float)
    unit = np.maximum((high - low).sum(1) / (2**16 - 2), np.finfo(float).tiny)
    rounded = ((tables - low[..., None]) / unit[:, None, None]).astype(np.uint16)
    # Each term loses under one unit here, and the float32 sums that decide are rounded too.
    own = np.finfo(np.float32).eps * np.maximum(high, -low).sum(1)
    return rounded, terms * (1 + np.minimum(own, 2**16 * unit) / unit)
