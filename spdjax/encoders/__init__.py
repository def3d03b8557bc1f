"""Classic hashing and quantisation of vectors.

`Method.fit(key, x, bits)` returns an encoder, and `Method.fit.with_diagnostics(key, x, bits)`
returns it with its `Diagnostics`.
"""

from spdjax.encoders.base import VectorEncoder
from spdjax.encoders.dpq import DPQ
from spdjax.encoders.fitting import Diagnostics
from spdjax.encoders.ica import ICAHashing
from spdjax.encoders.itq import ITQ
from spdjax.encoders.lsh import LSH
from spdjax.encoders.opq import OPQ
from spdjax.encoders.pq import PQ
from spdjax.encoders.rmmh import RMMH
from spdjax.encoders.sdh import SDH
from spdjax.encoders.sets import OnSets
from spdjax.encoders.sklsh import SKLSH
from spdjax.encoders.spectral import SpectralHashing
from spdjax.encoders.spherical import SphericalHashing

__all__ = [
    "DPQ",
    "ITQ",
    "LSH",
    "OPQ",
    "PQ",
    "RMMH",
    "SDH",
    "SKLSH",
    "Diagnostics",
    "ICAHashing",
    "OnSets",
    "SpectralHashing",
    "SphericalHashing",
    "VectorEncoder",
]
