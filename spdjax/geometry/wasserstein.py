"""The Bures-Wasserstein metric: the cost of optimal transport between centred Gaussians."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax._meshes import varying_together
from spdjax._rules import with_rule
from spdjax.geometry.fixed_point import limit
from spdjax.geometry.matrix_functions import sqrtm
from spdjax.geometry.runge_kutta import integrate
from spdjax.linalg import matmul, sym
from spdjax.linalg.factorisations import cholesky, eigenpairs, inverse, rotation
from spdjax.linalg.products import Matrix, average, reweigh, sandwich


def prepare(x: Matrix) -> Matrix:
    return sqrtm(x)


def squared(a: Matrix, b: Matrix) -> Float[Array, "..."]:
    """The least ‖A^½ − B^½R‖² over rotations R, from the two square roots."""

    def value(a: Matrix, b: Matrix) -> Array:
        return jnp.sum((a - _nearest(b, a)) ** 2, (-2, -1))

    def rule(roots: tuple[Matrix, Matrix], changes: tuple[Matrix, Matrix]) -> tuple[Array, Array]:
        """The rotation minimises the distance, so its own change adds nothing."""
        (a, b), (da, db) = roots, changes
        turn = _polar(matmul(b.mT, a))
        gap = a - matmul(b, turn)
        return jnp.sum(gap**2, (-2, -1)), 2 * jnp.sum(gap * (da - matmul(db, turn)), (-2, -1))

    return with_rule(value, rule)(a, b)


def geodesic(a: Matrix, b: Matrix, t: Array) -> Matrix:
    root = cholesky(a)
    moved = root + t * _displacement(b, root)
    return matmul(moved, moved.mT)


def log_map(x: Matrix, base: Matrix) -> Matrix:
    root = cholesky(base)
    return 2 * sym(matmul(_displacement(x, root), root.mT))


def exp_map(v: Matrix, base: Matrix) -> Matrix:
    return base + v + sandwich(_lyapunov(base, v), base)


def transport(v: Matrix, a: Matrix, b: Matrix) -> Matrix:
    """Parallel transport, which has no closed form and is integrated.

    The square roots of the geodesic run along a straight line. `v` is lifted to a change of those
    roots, which may turn only in ways that leave their squares unchanged.
    """
    root = cholesky(a)
    velocity = _displacement(b, root)

    # Turns are sharp at an end where the line nears a singular matrix. So the steps are even in
    # log((t + before) / (1 + after − t)), and no such matrix lies between −before and 1 + after.
    first, last = lax.stop_gradient((root, root + velocity))
    before, after = _reach(first, last), _reach(last, first)
    low, span = jnp.log(before / (1 + after)), jnp.log1p(1 / before) + jnp.log1p(1 / after)

    def turn(lift: Matrix, s: Array) -> Matrix:
        fraction, length = lax.logistic(low + s * span), 1 + before + after
        here, twist = root + (length * fraction - before) * velocity, matmul(lift.mT, velocity)
        speed = length * fraction * (1 - fraction) * span
        return speed * matmul(here, _lyapunov(matmul(here.mT, here), twist - twist.mT))

    start = matmul(_lyapunov(a, v), root) + jnp.zeros_like(velocity)
    return 2 * sym(matmul(integrate(turn, start), (root + velocity).mT))


def _reach(start: Matrix, end: Matrix) -> Float[Array, "... 1 1"]:
    """A fraction of the way from `start` to `end` that one can go backwards and stay invertible."""
    gram = matmul(start, start.mT)
    stretch = jnp.linalg.matrix_norm(matmul(inverse(cholesky(gram)), end), keepdims=True)
    return 1 / jnp.maximum(stretch, 1)


def tangent_features(x: Matrix, base: Matrix) -> Float[Array, "... d*d"]:
    return lax.collapse(_displacement(x, cholesky(base)), -2)


def mean(x: Float[Array, "n d d"], weights: Float[Array, " n"]) -> Matrix:
    return limit(_step, 1)(x, weights)


def _step(mean: Matrix, x: Array, weights: Array) -> Matrix:
    """One step of the fixed-point iteration of Álvarez-Esteban et al. (2016)."""
    root = cholesky(mean)
    moved = root + average(_displacement(x, root), weights)
    return matmul(moved, moved.T)


def _nearest(root: Matrix, target: Matrix) -> Matrix:
    """`root` times the rotation that brings it nearest to `target`."""
    return matmul(root, _polar(matmul(root.mT, target)))


def _displacement(x: Matrix, root: Matrix) -> Matrix:
    """The way from `root` to the nearest square root of X."""
    return _nearest(cholesky(x), root) - root


def _polar(x: Matrix) -> Matrix:
    """The rotation R in X = RP. Unlike an SVD, it has derivatives at repeated singular values."""

    def rule(primals: tuple[Matrix], changes: tuple[Matrix]) -> tuple[Matrix, Matrix]:
        turn = _polar(*primals)
        stretch, twist = sym(matmul(turn.mT, *primals)), matmul(turn.mT, *changes)
        return turn, matmul(turn, _lyapunov(stretch, twist - twist.mT))

    return with_rule(rotation, rule)(x)


def _lyapunov(x: Matrix, v: Matrix) -> Matrix:
    """The S with XS + SX = V, differentiable at repeated eigenvalues of X."""
    x, v = varying_together(x, jnp.broadcast_to(v, jnp.broadcast_shapes(x.shape, v.shape)))
    values, u = eigenpairs(lax.stop_gradient(x))
    sums = values[..., :, None] + values[..., None, :]
    weights = 1 / jnp.where(sums == 0, jnp.inf, sums)

    def solve(_: object, e: Matrix) -> Matrix:
        return reweigh(u, weights, e)

    return lax.custom_linear_solve(lambda s: matmul(x, s) + matmul(s, x), v, solve, symmetric=True)
