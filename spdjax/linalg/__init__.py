"""Functions of symmetric matrices, with any leading batch axes, under JAX's transformations."""

from spdjax._kernels import portable
from spdjax.linalg import lapack, stiefel
from spdjax.linalg.bimap import congruence
from spdjax.linalg.forms import (
    Bounded,
    Factored,
    Symmetric,
    at_least,
    dense,
    dtype,
    trace,
    width,
)
from spdjax.linalg.functions import expm, logm, powm, rectify, sqrtm
from spdjax.linalg.pooling import Shrinkage, covariance, factored_covariance
from spdjax.linalg.products import add_identity, matmul, sym, unvech, vech
from spdjax.linalg.stack import rectified_stack

__all__ = [
    "Bounded",
    "Factored",
    "Shrinkage",
    "Symmetric",
    "add_identity",
    "at_least",
    "congruence",
    "covariance",
    "dense",
    "dtype",
    "expm",
    "factored_covariance",
    "lapack",
    "logm",
    "matmul",
    "portable",
    "powm",
    "rectified_stack",
    "rectify",
    "sqrtm",
    "stiefel",
    "sym",
    "trace",
    "unvech",
    "vech",
    "width",
]
