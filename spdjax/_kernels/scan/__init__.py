"""The scan of packed codes on a CPU. It runs outside JAX, on the index's own memory."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from spdjax._kernels.switch import attempt
from spdjax.distances import Scannable

T = TypeVar("T")

# Sizes of a search, in bytes compared. Loading the kernels takes a good part of a second, once in
# a process, so a search that NumPy finishes about as quickly never loads them.
WORTH_KERNELS = 2**19
WORTH_THREADS = 12 * 2**20


def with_scan(
    queries: Scannable, codes: np.ndarray, use: Callable[[Any], T], plain: Callable[[], T]
) -> T:
    """Return `use(scan)` for a `compiled.KernelScan`, or `plain()` where no kernel serves.

    The choice depends on the type and the size of this search, and never on earlier searches.
    """
    work = len(queries.entries) * codes.size * queries.cost
    if queries.kernel is None or work < WORTH_KERNELS:
        return plain()

    def by_kernel() -> T:
        from spdjax._kernels.scan.compiled import THREADS, KernelScan

        return use(KernelScan(queries, codes, THREADS if work >= WORTH_THREADS else 1))

    return attempt(by_kernel, plain)
