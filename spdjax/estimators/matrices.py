"""The checks, names of metrics, and calls of `geometry` that the geometric estimators all use.

They compute in the input's precision, whatever JAX's setting. Stacks are padded to a few lengths,
so that classes and folds of about one size use the same compiled program.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from spdjax import forks, geometry, linalg
from spdjax.data.pooling import round_up
from spdjax.data.sets import TOLERANCE
from spdjax.geometry.functions import nonsingular
from spdjax.linalg.products import diagonal

Metric: TypeAlias = str | Mapping[str, str]
Stack: TypeAlias = Float[np.ndarray, "n d d"]

_PYRIEMANN_NAMES = {"riemann": "airm", "logchol": "logcholesky", "logdet": "stein"}
_MOST_VALUES = 2**22  # the most values that `each` passes in one call


class MatrixEstimator(BaseEstimator):
    """An estimator whose `X` is an array (n, d, d) of symmetric positive-definite matrices."""

    metric: Metric

    def _checked(self, X: ArrayLike, *, fitting: bool = False) -> Stack:
        forks.require_jax()
        if not fitting:
            check_is_fitted(self)
        options = {"allow_nd": True, "dtype": [np.float64, np.float32], "ensure_all_finite": False}
        x = validate_data(self, X, reset=fitting, **options)
        if x.ndim != 3 or x.shape[1] != x.shape[2]:
            raise ValueError(f"expected square matrices (n, d, d), got shape {x.shape}")
        for row in np.flatnonzero(~each(_usable, x)):
            if not np.isfinite(x[row]).all():
                raise ValueError(f"matrix {row} holds NaN or infinite values")
            raise ValueError(
                f"matrix {row} is not symmetric and positive definite in {x.dtype}: if it is a "
                "singular covariance, estimate it with shrinkage"
            )
        return x

    def _metric(self, use: str) -> str:
        """`geometry`'s name for the metric that serves this use, or "euclid"."""
        name = self.metric.get(use) if isinstance(self.metric, Mapping) else self.metric
        known = [*geometry.METRICS, "euclid", *_PYRIEMANN_NAMES]
        if name not in known:
            raise ValueError(
                f"the metric of the {use} must be one of {', '.join(known)}, not {name!r}"
            )
        return _PYRIEMANN_NAMES.get(name, name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def mean(
    x: Stack, metric: str, weights: Float[np.ndarray, " n"] | None = None
) -> Float[np.ndarray, "d d"]:
    weights = np.ones(len(x)) if weights is None else weights / weights.max()
    if metric == "euclid":
        return np.average(x, 0, weights).astype(x.dtype)
    padded = _padded(x)
    with jax.enable_x64(x.dtype == np.float64), linalg.lapack.single_threaded():
        return np.array(geometry.mean(padded, np.pad(weights, (0, len(padded) - len(x))), metric))


def each(fn: Callable[..., Array], x: np.ndarray, *arguments: Any) -> np.ndarray:
    """`fn(x, *arguments)`, for a jitted function that treats each row of `x` alone."""
    size = round_up(_MOST_VALUES // x[0].size, 1)
    same_type = [a.astype(x.dtype) if isinstance(a, np.ndarray) else a for a in arguments]
    parts = np.split(x, range(size, len(x), size))
    with jax.enable_x64(x.dtype == np.float64), linalg.lapack.single_threaded():
        return np.concatenate([np.asarray(fn(_padded(p), *same_type))[: len(p)] for p in parts])


def _padded(x: np.ndarray) -> np.ndarray:
    unit = max(16, 2 ** len(x).bit_length() // 16)  # a long stack grows by an eighth at most
    length = min(round_up(len(x), 1), -(-len(x) // unit) * unit)
    return x if length == len(x) else x.take(np.arange(length), 0, mode="wrap")


@jax.jit
def _usable(x: Float[Array, "n d d"]) -> Bool[Array, " n"]:
    size = diagonal(x).max(-1)[:, None, None]
    return jnp.all(jnp.abs(x - x.mT) <= TOLERANCE * size, (-2, -1)) & nonsingular(x)
