"""Classic hashing and quantisation of vectors. Each encoder comes from its own `fit`."""

from spdjax.encoders.base import VectorEncoder
from spdjax.encoders.fitting import Diagnostics
from spdjax.encoders.itq import ITQ
from spdjax.encoders.sdh import SDH

__all__ = ["ITQ", "SDH", "Diagnostics", "VectorEncoder"]
