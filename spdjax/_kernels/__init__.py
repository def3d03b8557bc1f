"""The CPU kernels, which Numba compiles, and the one seam through which spdjax uses them.

Every kernel has a plain equal in JAX or NumPy. That formula lives with its caller, and takes over
on other devices, for derivatives, and whenever the kernels are off or fail. Importing this package
does not import Numba.
"""

from spdjax._kernels.dispatch import exportable, on_cpu, with_kernel
from spdjax._kernels.nearest import nearest_centroids
from spdjax._kernels.scan import with_scan
from spdjax._kernels.switch import available, portable
from spdjax._kernels.tables import distance_table

__all__ = [
    "available",
    "distance_table",
    "exportable",
    "nearest_centroids",
    "on_cpu",
    "portable",
    "with_kernel",
    "with_scan",
]
