"""Recentring of each domain at the identity (Zanini et al. 2018)."""

from collections.abc import Hashable
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from spdjax import data, linalg
from spdjax.data.labels import checked_weights
from spdjax.estimators.matrices import MatrixEstimator, Metric, Stack, each, mean
from spdjax.linalg.products import sandwich


class Recenter(TransformerMixin, MatrixEstimator):
    """Turns each SPD matrix X into M^-½ X M^-½, where M is the mean of its domain.

    A domain is a session or a subject, say, and `domains` names one for each matrix. No labels are
    used. A domain that `fit` did not see is centred on the mean of its matrices in that call.

    Args:
        metric: The metric of the mean, as a name from `spdjax.geometry` or pyRiemann.
        target_domain: The domain of the matrices in a call that gives no `domains`.

    Attributes:
        means_: The mean of each domain that `fit` saw.
    """

    # With scikit-learn's metadata routing, a pipeline passes `domains` without being asked.
    __metadata_request__fit: ClassVar = {"domains": True}
    __metadata_request__transform: ClassVar = {"domains": True}

    def __init__(self, metric: Metric = "riemann", target_domain: Hashable = None) -> None:
        self.metric = metric
        self.target_domain = target_domain

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        domains: ArrayLike | None = None,
    ) -> Self:
        return self._fit(self._checked(X, fitting=True), sample_weight, domains)

    def fit_transform(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        domains: ArrayLike | None = None,
    ) -> Stack:
        x = self._checked(X, fitting=True)
        return self._fit(x, sample_weight, domains)._transform(x, domains)

    def transform(self, X: ArrayLike, domains: ArrayLike | None = None) -> Stack:
        x = self._checked(X)
        if domains is None and self.target_domain is None and None not in self.means_:
            raise ValueError("fit was given domains, so pass domains here or set target_domain")
        return self._transform(x, domains)

    def _fit(self, x: Stack, sample_weight: ArrayLike | None, domains: ArrayLike | None) -> Self:
        weights = checked_weights(data.Matrices(x), sample_weight)
        self.means_ = {
            name: self._mean(name, x[rows], weights[rows])
            for name, rows in self._rows(domains, len(x)).items()
            if weights[rows].any()
        }
        return self

    def _transform(self, x: Stack, domains: ArrayLike | None) -> Stack:
        result = np.empty_like(x)
        for name, rows in self._rows(domains, len(x)).items():
            centre = self.means_[name] if name in self.means_ else self._mean(name, x[rows])
            result[rows] = each(_whitened, x[rows], centre)
        return result

    def _mean(self, name: Hashable, x: Stack, weights: np.ndarray | None = None) -> np.ndarray:
        if len(x) < 2:
            raise ValueError(
                f"domain {name!r} has only one sample, which would become the identity"
            )
        return mean(x, self._metric("mean"), weights)

    def _rows(self, domains: ArrayLike | None, count: int) -> dict[Hashable, Int[np.ndarray, " _"]]:
        if domains is None:
            return {self.target_domain: np.arange(count)}
        if np.shape(domains) != (count,):
            raise ValueError(f"domains of shape {np.shape(domains)} do not fit {count} matrices")
        names, numbers = np.unique(domains, return_inverse=True)
        return {name: np.flatnonzero(numbers == i) for i, name in enumerate(names.tolist())}


@jax.jit
def _whitened(x: Float[Array, "n d d"], centre: Float[Array, "d d"]) -> Float[Array, "n d d"]:
    return linalg.sym(sandwich(linalg.powm(centre, -0.5), x))
