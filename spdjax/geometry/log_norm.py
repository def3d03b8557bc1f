"""‖log X‖², the sum of the squared logarithms of the eigenvalues, without finding them.

For t = eˢ, log²λ = 2 ∫ s·t·(1/(1 + t) − 1/(λ + t)) ds. Summed over the eigenvalues, the integrand
is the trace of a resolvent, which a tridiagonal matrix gives in O(d). It is analytic for
|Im s| < π, so the trapezoid rule reaches rounding error on a few dozen nodes.
"""

import math
from functools import partial

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax._rules import differentiated_as, with_rule
from spdjax.linalg.derivatives import differential, spectrum_for
from spdjax.linalg.factorisations import Matrix, tridiagonal
from spdjax.linalg.scalars import LOG, Scalar
from spdjax.linalg.spectrum import Spectrum


def positive(values: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """The ascending eigenvalues of an SPD matrix, with those that rounding lost made positive."""
    return jnp.where(values > 0, values, jnp.finfo(values.dtype).eps * values[..., -1:])


_GRADIENT = Scalar(  # of log²x
    lambda x, _: 2 * jnp.log(x) / x,
    lambda a, b, _: 2 * (LOG.slope(a, b, -jnp.inf) - jnp.log(b) / b) / a,
    positive,
)


def squared_log_norm(x: Matrix) -> Float[Array, "..."]:
    """‖log X‖². Only the CPU has a quick batched tridiagonalisation."""
    return differentiated_as(
        lambda x: _from_spectrum(x, spectrum_for(_GRADIENT, x)),
        partial(lax.platform_dependent, cpu=_by_quadrature, default=_by_eigenvalues),
    )(x)


def _from_spectrum(x: Matrix, spectrum: Spectrum) -> Array:
    def rule(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        gradient = differential(_GRADIENT, primals[0], 0, primals[1])
        return _from_spectrum(*primals), jnp.sum(gradient * tangents[0], (-2, -1))

    return with_rule(lambda _, known: jnp.sum(jnp.log(known.values) ** 2, -1), rule)(x, spectrum)


def _by_eigenvalues(x: Array) -> Array:
    return jnp.sum(jnp.log(positive(jnp.linalg.eigvalsh(x))) ** 2, -1)


def _by_quadrature(x: Array) -> Array:
    pivots, carried = _tridiagonal_factors(x)
    offset = jnp.log(pivots).mean(0)  # of the logarithms, which are centred so that less cancels
    factors = (pivots * jnp.exp(-offset), carried * jnp.exp(-offset))

    # The integrand decays as e^−|s| beyond the spectrum, which the traces of T and T⁻¹ bound.
    digits = -math.log(jnp.finfo(x.dtype).eps)
    below = len(pivots) - _resolvent_gap(factors, jnp.zeros_like(offset)[..., None])
    low, high = -jnp.log(below) - digits, jnp.log(jnp.add(*factors).sum(0))[..., None] + digits
    nodes = 16 * math.ceil(digits**2 / 64)
    spacing = (high - low) / nodes
    s = low + spacing * (jnp.arange(nodes, dtype=x.dtype) + 0.5)
    t = jnp.exp(s)
    integral = 2 * jnp.sum(spacing * s * t / (1 + t) * _resolvent_gap(factors, t), -1)
    return jnp.maximum(integral, 0) + len(pivots) * offset**2


def _tridiagonal_factors(x: Array) -> tuple[Float[Array, "d ..."], Float[Array, "d ..."]]:
    """The diagonal D, and l²D, of a tridiagonal T = LDLᵀ with the eigenvalues of X."""
    main, off = tridiagonal(x)
    off = jnp.concatenate([off, jnp.zeros_like(main[..., :1])], -1)
    noise = jnp.finfo(x.dtype).eps * main.max(-1)

    def eliminate(carried: Array, row: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        pivot = jnp.where(row[0] > carried, row[0] - carried, noise)
        carried = row[1] / pivot * row[1]
        return carried, (pivot, carried)

    rows = jnp.moveaxis(main, -1, 0), jnp.moveaxis(off, -1, 0)
    return lax.scan(eliminate, jnp.zeros_like(noise), rows)[1]


def _resolvent_gap(factors: tuple[Array, Array], t: Float[Array, "... k"]) -> Float[Array, "... k"]:
    """d − (1 + t)·tr (T + tI)⁻¹, by the qd transform.

    Row by row, T + tI has the pivot p + t + excess, and `slope` is the derivative of `excess`.
    """

    def advance(state: tuple, row: tuple[Array, Array]) -> tuple[tuple, None]:
        excess, slope, total = state
        p, carried = row[0][..., None], row[1][..., None]
        pivot = p + t + excess
        total += (p - 1 + excess - (1 + t) * slope) / pivot
        ratio = carried / pivot
        return (ratio * (t + excess), ratio * (p / pivot) * (1 + slope), total), None

    return lax.scan(advance, (jnp.zeros_like(t),) * 3, factors)[0][2]
