"""The log-Euclidean and log-Cholesky metrics: each is Euclidean in a chart of its own."""

from abc import ABC, abstractmethod
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import expm_frechet
from jaxtyping import Array, Float

from spdjax.geometry.factors import Matrix, average, diagonal
from spdjax.linalg import expm, logm, matmul, sym, vech
from spdjax.linalg.factorisations import cholesky

Vector = Float[Array, "... k"]


class Flat(ABC):
    @abstractmethod
    def chart(self, x: Matrix) -> Matrix: ...

    @abstractmethod
    def point(self, z: Matrix) -> Matrix:
        """The inverse of `chart`."""

    def push(self, x: Matrix, v: Matrix) -> Matrix:
        """The tangent vector `v` at `x`, in the chart."""
        return jax.jvp(self.chart, (x,), (v,))[1]

    def pull(self, z: Matrix, u: Matrix) -> Matrix:
        """The inverse of `push`, at `point(z)`."""
        return jax.jvp(self.point, (z,), (u,))[1]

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
        return self.pull(*jnp.broadcast_arrays(origin, self.chart(x) - origin))

    def exp_map(self, v: Matrix, base: Matrix) -> Matrix:
        return self.point(self.chart(base) + self.push(*jnp.broadcast_arrays(base, v)))

    def transport(self, v: Matrix, a: Matrix, b: Matrix) -> Matrix:
        pushed = self.push(*jnp.broadcast_arrays(a, v))
        return self.pull(*jnp.broadcast_arrays(self.chart(b), pushed))

    def tangent_features(self, x: Matrix, base: Matrix) -> Vector:
        return self.prepare(x) - self.prepare(base)


class LogEuclidean(Flat):
    """The chart is the matrix logarithm (Arsigny et al. 2007)."""

    def chart(self, x: Matrix) -> Matrix:
        return logm(x)

    def point(self, z: Matrix) -> Matrix:
        return expm(z)

    def push(self, x: Matrix, v: Matrix) -> Matrix:
        def solve(_: object, e: Matrix) -> Matrix:
            return jax.vjp(logm, x)[1](e)[0]

        return lax.custom_linear_solve(partial(self.pull, logm(x)), v, solve, symmetric=True)

    def pull(self, z: Matrix, u: Matrix) -> Matrix:
        return _exp_differential(z, u)


class LogCholesky(Flat):
    """The chart is the Cholesky factor with the logarithm of its diagonal (Lin 2019)."""

    def chart(self, x: Matrix) -> Matrix:
        lower = cholesky(x)
        return _with_diagonal(lower, jnp.log(diagonal(lower)))

    def point(self, z: Matrix) -> Matrix:
        lower = _with_diagonal(z, jnp.exp(diagonal(z)))
        return matmul(lower, lower.mT)

    def prepare(self, x: Matrix) -> Vector:
        return self.chart(x)[..., *jnp.tril_indices(x.shape[-1])]


def _with_diagonal(x: Matrix, values: Float[Array, "... d"]) -> Matrix:
    return jnp.where(jnp.eye(x.shape[-1], dtype=bool), values[..., None], x)


@jax.custom_jvp
def _exp_differential(z: Matrix, u: Matrix) -> Matrix:
    return jax.vjp(expm, z)[1](u)[0]


@_exp_differential.defjvp
def _(primals: tuple[Matrix, Matrix], tangents: tuple[Matrix, Matrix]) -> tuple[Matrix, Matrix]:
    """Eigenvectors have no derivative at repeated eigenvalues, and Padé's form needs none."""
    pade = jnp.vectorize(partial(expm_frechet, compute_expm=False), signature="(d,d),(d,d)->(d,d)")
    return jax.jvp(lambda z, u: pade(z, sym(u)), primals, tangents)
