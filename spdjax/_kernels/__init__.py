"""The CPU kernels, which Numba compiles, and the one seam through which spdjax uses them.

Every kernel has a plain equal in JAX or NumPy. That formula lives with its caller, and takes over
on other devices, for derivatives, and whenever the kernels are off or fail. Importing this package
does not import Numba.
"""

from spdjax._kernels.dispatch import exportable, in_lanes, on_cpu, with_kernel
from spdjax._kernels.nearest import nearest_centroids
from spdjax._kernels.scan import with_scan
from spdjax._kernels.switch import attempt, available, cached, portable, usable
from spdjax._kernels.tables import distance_table

__all__ = [
    "attempt",
    "available",
    "cached",
    "distance_table",
    "exportable",
    "in_lanes",
    "nearest_centroids",
    "on_cpu",
    "portable",
    "usable",
    "with_kernel",
    "with_scan",
]
