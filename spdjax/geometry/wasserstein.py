"""The Bures-Wasserstein metric: the cost of optimal transport between centred Gaussians."""

from functools import partial

import jax.numpy as jnp
from jax import lax
from jax.experimental.ode import odeint
from jaxtyping import Array, Float

from spdjax.geometry.fixed_point import settle
from spdjax.linalg import matmul, sqrtm, sym
from spdjax.linalg.dispatch import differentiated_as
from spdjax.linalg.factorisations import Matrix, cholesky, eigh, rotation
from spdjax.linalg.products import average
from spdjax.linalg.sandwiches import reweigh, sandwich


def prepare(x: Matrix) -> Matrix:
    return sqrtm(x)


def squared(a: Matrix, b: Matrix) -> Float[Array, "..."]:
    return jnp.sum((a - _aligned(b, a)) ** 2, (-2, -1))


def geodesic(a: Matrix, b: Matrix, t: Array) -> Matrix:
    root = cholesky(a)
    moved = root + t * _displacement(b, root)
    return matmul(moved, moved.mT)


def log_map(x: Matrix, base: Matrix) -> Matrix:
    root = cholesky(base)
    return 2 * sym(matmul(_displacement(x, root), root.mT))


def exp_map(v: Matrix, base: Matrix) -> Matrix:
    return base + v + sandwich(_lyapunov(base, v, symmetric=True), base)


@partial(jnp.vectorize, signature="(d,d),(d,d),(d,d)->(d,d)")
def transport(v: Matrix, a: Matrix, b: Matrix) -> Matrix:
    """There is no closed form. The square roots of the geodesic run along a straight line, and
    the lift of `v` to them may turn only in ways that leave their squares unchanged."""
    scale = lax.stop_gradient(jnp.trace(a))  # the solver's tolerance is absolute
    size = lax.stop_gradient(jnp.abs(v).max()) + jnp.finfo(v.dtype).tiny
    root = cholesky(a / scale)
    velocity = _displacement(b / scale, root)

    def turn(lift: Matrix, t: Array, root: Matrix, velocity: Matrix) -> Matrix:
        here, twist = root + t * velocity, matmul(lift.T, velocity)
        return matmul(here, _lyapunov(matmul(here.T, here), twist - twist.T))

    start = matmul(_lyapunov(a / scale, v / size), root)
    tolerance = float(jnp.finfo(v.dtype).eps) ** 0.8
    times = jnp.arange(2, dtype=v.dtype)
    lift = odeint(turn, start, times, root, velocity, rtol=tolerance, atol=tolerance)[-1]
    return 2 * size * sym(matmul(lift, (root + velocity).T))


def tangent_features(x: Matrix, base: Matrix) -> Float[Array, "... d*d"]:
    return lax.collapse(_displacement(x, cholesky(base)), -2)


def mean(x: Float[Array, "n d d"], weights: Float[Array, " n"]) -> Matrix:
    return settle(_step, 1, x, weights)


def _step(mean: Matrix, x: Array, weights: Array) -> Matrix:
    """Álvarez-Esteban et al. 2016."""
    root = cholesky(mean)
    moved = root + average(_displacement(x, root), weights)
    return matmul(moved, moved.T)


def _aligned(root: Matrix, target: Matrix) -> Matrix:
    """`root` times the rotation, held constant, that brings it nearest to `target`."""
    return matmul(root, rotation(lax.stop_gradient(matmul(root.mT, target))))


def _displacement(x: Matrix, root: Matrix) -> Matrix:
    """The way from `root` to the nearest square root of X."""
    return _nearest(cholesky(x), root) - root


def _turning(root: Matrix, target: Matrix) -> Matrix:
    """`_aligned`, with the rotation's derivative: that of a Newton step to a symmetric overlap."""
    nearest = _aligned(root, target)
    overlap = matmul(nearest.mT, target)
    spin = _lyapunov(lax.stop_gradient(sym(overlap)), overlap - overlap.mT)
    return nearest + matmul(nearest, spin - lax.stop_gradient(spin))


_nearest = differentiated_as(_turning, _aligned)


def _lyapunov(x: Matrix, v: Matrix, symmetric: bool = False) -> Matrix:
    """The S with XS + SX = V, differentiable at repeated eigenvalues of X."""
    values, u = eigh(lax.stop_gradient(x))
    weights = 1 / (values[..., :, None] + values[..., None, :])

    def solve(_: object, e: Matrix) -> Matrix:
        if symmetric:
            return reweigh(u, weights, e)
        return matmul(u, matmul(weights * matmul(u.mT, matmul(e, u)), u.mT))

    v = jnp.broadcast_to(v, jnp.broadcast_shapes(x.shape, v.shape))
    return lax.custom_linear_solve(lambda s: matmul(x, s) + matmul(s, x), v, solve, symmetric=True)
