"""‖log X‖², the sum of the squared logarithms of the eigenvalues, without finding them.

For t = eˢ, log²λ = 2 ∫ s·t·(1/(1 + t) − 1/(λ + t)) ds. Summed over the eigenvalues, the integrand
is the trace of a resolvent, which a tridiagonal matrix gives in O(d). It is analytic for
|Im s| < π, so the trapezoid rule reaches rounding error on a few dozen nodes.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from spdjax.linalg.factorisations import eigh, tridiagonal
from spdjax.linalg.sandwiches import recompose


@jax.custom_jvp
def squared_log_norm(x: Float[Array, "... d d"]) -> Float[Array, "..."]:
    """‖log X‖². Only the CPU has a quick batched tridiagonalisation."""
    return lax.platform_dependent(x, cpu=_by_quadrature, default=_by_eigenvalues)


@squared_log_norm.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values, u = eigh(*primals)
    logs = log_eigenvalues(values)
    gradient = recompose(u, 2 * logs * jnp.exp(-logs))
    return jnp.sum(logs**2, -1), jnp.sum(gradient * tangents[0], (-2, -1))


def log_eigenvalues(values: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """The logarithms of the ascending eigenvalues of an SPD matrix, some lost to rounding."""
    noise = jnp.finfo(values.dtype).eps * values[..., -1:]
    return jnp.log(jnp.where(values > 0, values, noise))


def _by_eigenvalues(x: Array) -> Array:
    return jnp.sum(log_eigenvalues(jnp.linalg.eigvalsh(x)) ** 2, -1)


def _by_quadrature(x: Array) -> Array:
    pivots, carried = _tridiagonal_factors(x)
    offset = jnp.log(pivots).mean(0)  # of the logarithms, which are centred so that less cancels
    factors = (pivots * jnp.exp(-offset), carried * jnp.exp(-offset))

    # The integrand decays as e^−|s| beyond the spectrum, which the traces of T and T⁻¹ bound.
    digits = -math.log(jnp.finfo(x.dtype).eps)
    below = len(pivots) - _resolvent_gap(factors, jnp.zeros((*offset.shape, 1), x.dtype))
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
