"""Matrix functions and their derivatives of any order, from one constant eigendecomposition.

Eigenvectors have no derivative where eigenvalues repeat, so nothing here differentiates them.
Instead, the derivative of each order is the formula of the next (Daleckii and Krein 1965).
"""

import math
from functools import partial, reduce
from itertools import combinations, permutations

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, ScalarLike

from spdjax._meshes import varying_together
from spdjax._rules import self_adjoint, with_rule
from spdjax.linalg.forms import Factored, dense
from spdjax.linalg.products import Matrix, matmul, sym
from spdjax.linalg.spectrum import Scalar, Spectrum, along_parameter, compose, decompose, derivative

_SLACK = 16  # A slope is off by at most this many rounding errors.


def spectrum_for(f: Scalar, x: Matrix | Factored) -> Spectrum:
    """The spectrum of `x`, as a constant, with the rounding that would upset `f` undone."""
    spectrum = decompose(lax.stop_gradient(x))
    return spectrum._replace(values=f.repair(spectrum.values))


def differential(
    f: Scalar, x: Matrix | Factored, p: ScalarLike, spectrum: Spectrum, *directions: Matrix
) -> Matrix:
    """The derivative of f at X along each direction in turn. With none, it is f(X) itself.

    It can be differentiated in X, p and the directions, in either mode.
    """
    p = jnp.asarray(p, spectrum.values.dtype)
    ruled = with_rule(partial(_value, f), partial(_rule, f), symbolic_zeros=True)
    return ruled(*varying_together(x, p, spectrum, *directions))


def _value(f: Scalar, x: Matrix | Factored, p: Array, spectrum: Spectrum, *es: Matrix) -> Matrix:
    if not es:
        return compose(f, spectrum, p)
    if len(es) == 1:
        return derivative(f, spectrum, p, *es)
    values, u, _ = spectrum if spectrum.rest is None else spectrum_for(f, dense(x))
    turned = [matmul(u.mT, matmul(sym(e), u)) for e in es]
    signature = f"(d){',(d,d)' * len(es)}->(d,d)"
    inner = jnp.vectorize(partial(_in_eigenbasis, f, p), signature=signature)(values, *turned)
    return matmul(u, matmul(inner, u.mT))


def _rule(f: Scalar, primals: tuple, tangents: tuple) -> tuple[Matrix, Matrix]:
    (x, p, spectrum, *directions), (dx, dp, _, *changes) = primals, tangents
    y = differential(f, *primals)

    def along(held: list[Matrix], change: Matrix) -> Matrix:
        linear = partial(differential, f, x, p, spectrum, *held)
        return self_adjoint(linear, jnp.broadcast_to(change, y.shape))

    terms = [
        along(directions[:i] + directions[i + 1 :], change)
        for i, change in enumerate(changes)
        if not _is_zero(change)
    ]
    if not all(map(_is_zero, jax.tree.leaves(dx))):
        dx = jax.tree.map(lambda a, da: jnp.zeros_like(a) if _is_zero(da) else da, x, dx)
        terms.append(along(directions, jax.jvp(dense, (x,), (dx,))[1]))
    if not _is_zero(dp):
        terms.append(dp * differential(along_parameter(f), *primals))
    return y, reduce(jnp.add, terms) if terms else jnp.zeros_like(y)


def _is_zero(tangent: Array | SymbolicZero) -> bool:
    return isinstance(tangent, SymbolicZero)


def _in_eigenbasis(
    f: Scalar, p: Array, values: Float[Array, " d"], *es: Float[Array, "d d"]
) -> Float[Array, "d d"]:
    """Entry ij sums f[λᵢ, λₖ, ..., λₗ, λⱼ]·Aᵢₖ ··· Bₗⱼ over k to l, and over all orders of `es`.

    It goes row by row, so a second derivative needs no more memory than a few matrices.
    """
    grids = jnp.meshgrid(*[values] * len(es), indexing="ij", sparse=True)

    def row(entries: tuple[Array, tuple[Array, ...]]) -> Array:
        value, rows = entries
        paths = sum(
            reduce(lambda path, k: path[..., None] * es[k], later, rows[first])
            for first, *later in permutations(range(len(es)))
        )
        weights, _ = _divided_difference(f, p, [value, *grids])
        return jnp.sum(weights * paths, range(len(es) - 1))

    return lax.map(row, (values, es))


def _divided_difference(f: Scalar, p: Array, nodes: list[Array]) -> tuple[Array, Array]:
    """f[x₀, ..., xₙ] of nodes that broadcast, and a bound on its error.

    The quotient of two lower differences cancels where the nodes are close. There the limit
    f⁽ⁿ⁾/n! takes its place: wherever the two agree to within the quotient's own error.
    """
    order, rounding = len(nodes) - 1, _SLACK * jnp.finfo(p.dtype).eps
    if order == 1:
        slope = f.slope(nodes[0], nodes[1], p)
        return slope, rounding * jnp.abs(slope)
    limit = sum(_scalar_derivative(f, p, x, order) for x in nodes) / math.factorial(order + 1)
    lower = [_divided_difference(f, p, nodes[:i] + nodes[i + 1 :]) for i in range(len(nodes))]
    pairs = [(nodes[i] - nodes[j], i, j) for i, j in combinations(range(len(nodes)), 2)]
    rise = sum(jnp.sign(gap) * (lower[j][0] - lower[i][0]) for gap, i, j in pairs)
    run = sum(jnp.abs(gap) for gap, _, _ in pairs)
    noise = sum(error for _, error in lower) + rounding * jnp.abs(limit * nodes[0])
    close = (jnp.abs(rise - limit * run) <= noise) & jnp.isfinite(limit) | (run == 0)
    run = jnp.where(run == 0, 1, run)
    error = jnp.where(close, rounding ** (2 / (order + 1)) * jnp.abs(limit), noise / run)
    return jnp.where(close, limit, rise / run), error


def _scalar_derivative(f: Scalar, p: Array, x: Array, order: int) -> Array:
    if not order:
        return f.value(x, p)
    return jax.jvp(lambda x: _scalar_derivative(f, p, x, order - 1), (x,), (jnp.ones_like(x),))[1]
