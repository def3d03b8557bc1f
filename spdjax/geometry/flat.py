"""The log-Euclidean and log-Cholesky metrics: each is Euclidean in a chart of its own."""

from abc import ABC, abstractmethod

import jax.numpy as jnp
from jaxtyping import Array, Float

from spdjax.geometry.matrix_functions import expm, logm
from spdjax.linalg import matmul, sym, vech
from spdjax.linalg.derivatives import differential, spectrum_for
from spdjax.linalg.factorisations import cholesky, inverse
from spdjax.linalg.functions import EXP, LOG
from spdjax.linalg.products import Matrix, average, diagonal, gram, sandwich

Vector = Float[Array, "... k"]


class Flat(ABC):
    """A metric that becomes Euclidean once `chart` has mapped the matrices."""

    @abstractmethod
    def chart(self, x: Matrix) -> Matrix: ...

    @abstractmethod
    def point(self, z: Matrix) -> Matrix:
        """The inverse of `chart`."""

    @abstractmethod
    def push(self, x: Matrix, v: Matrix) -> Matrix:
        """The tangent vector `v` at `x`, in the chart."""

    @abstractmethod
    def pull(self, z: Matrix, u: Matrix) -> Matrix:
        """The inverse of `push`, at `point(z)`."""

    def prepare(self, x: Matrix) -> Vector:
        return vech(self.chart(x))

    def squared(self, a: Vector, b: Vector) -> Float[Array, "..."]:
        return jnp.sum((a - b) ** 2, -1)

    def mean(self, x: Float[Array, "n d d"], weights: Float[Array, " n"]) -> Matrix:
        return self.point(average(self.chart(x), weights))

    def geodesic(self, a: Matrix, b: Matrix, t: Array) -> Matrix:
        return self.point((1 - t) * self.chart(a) + t * self.chart(b))

    def log_map(self, x: Matrix, base: Matrix) -> Matrix:
        origin = self.chart(base)
        return self.pull(origin, self.chart(x) - origin)

    def exp_map(self, v: Matrix, base: Matrix) -> Matrix:
        return self.point(self.chart(base) + self.push(base, v))

    def transport(self, v: Matrix, a: Matrix, b: Matrix) -> Matrix:
        return self.pull(self.chart(b), self.push(a, v))

    def tangent_features(self, x: Matrix, base: Matrix) -> Vector:
        return self.prepare(x) - self.prepare(base)


class LogEuclidean(Flat):
    """The chart is the matrix logarithm (Arsigny et al. 2007)."""

    def chart(self, x: Matrix) -> Matrix:
        return logm(x)

    def point(self, z: Matrix) -> Matrix:
        return expm(z)

    def push(self, x: Matrix, v: Matrix) -> Matrix:
        return differential(LOG, x, -jnp.inf, spectrum_for(LOG, x), v)

    def pull(self, z: Matrix, u: Matrix) -> Matrix:
        return differential(EXP, z, 0, spectrum_for(EXP, z), u)


class LogCholesky(Flat):
    """The chart is the Cholesky factor with the logarithm of its diagonal (Lin 2019)."""

    def chart(self, x: Matrix) -> Matrix:
        lower = cholesky(x)
        return _with_diagonal(lower, jnp.log(diagonal(lower)))

    def point(self, z: Matrix) -> Matrix:
        return gram(_factor(z).mT)

    def push(self, x: Matrix, v: Matrix) -> Matrix:
        lower = cholesky(x)
        white = sandwich(inverse(lower), v)
        half = diagonal(white) / 2
        return _with_diagonal(matmul(lower, _with_diagonal(jnp.tril(white), half)), half)

    def pull(self, z: Matrix, u: Matrix) -> Matrix:
        lower = _factor(z)
        return 2 * sym(matmul(_with_diagonal(u, diagonal(u) * diagonal(lower)), lower.mT))

    def prepare(self, x: Matrix) -> Vector:
        return self.chart(x)[..., *jnp.tril_indices(x.shape[-1])]


def _factor(z: Matrix) -> Matrix:
    return _with_diagonal(z, jnp.exp(diagonal(z)))


def _with_diagonal(x: Matrix, values: Float[Array, "... d"]) -> Matrix:
    return jnp.where(jnp.eye(x.shape[-1], dtype=bool), values[..., None], x)
