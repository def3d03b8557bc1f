"""Recover low-rank factors from ready matrices that are covariances of sets with few frames."""

import jax
import numpy as np
from jaxtyping import Float

from spdjax import linalg
from spdjax.linalg.pooling import RIDGE

_ROUNDING = 32  # the error allowed, in units of the trace times the type's precision


def factored(matrices: Float[np.ndarray, "n d d"], most_rows: int) -> linalg.Factored | None:
    """Write each matrix as FᵀF + 1e-3·tr(FᵀF)·I, or return None if one F exceeds `most_rows`."""
    from scipy.linalg import get_lapack_funcs

    n, d, _ = matrices.shape
    dtype = jax.dtypes.canonicalize_dtype(matrices.dtype)
    if dtype not in (np.float32, np.float64):
        return None
    pivoted_cholesky = get_lapack_funcs("pstrf", dtype=dtype)
    factors, shifts = [], np.empty(n, dtype)
    for row, matrix in enumerate(matrices):
        trace = matrix.trace(dtype=float)
        if not 0 <= trace < np.finfo(dtype).max ** 0.5:
            return None
        shifts[row] = trace / (d + 1 / RIDGE)
        tolerance = _ROUNDING * float(np.finfo(dtype).eps) * trace
        rest = matrix.astype(dtype)
        rest.flat[:: d + 1] -= shifts[row]
        upper, order, rank, _ = pivoted_cholesky(rest.T, tolerance / d)
        factor = np.triu(upper[:rank])[:, np.argsort(order)]
        if rank > most_rows or not np.linalg.norm(rest - factor.T @ factor.copy()) <= tolerance:
            return None
        factors.append(factor)
    padded = np.zeros((n, max(1, *map(len, factors)), d), dtype)
    for slot, factor in zip(padded, factors, strict=True):
        slot[: len(factor)] = factor
    return linalg.Factored(padded, shifts)
