"""An eigendecomposition, and the value and derivative of a matrix function from it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from spdjax.linalg.factorisations import eigenpairs
from spdjax.linalg.forms import Factored, dense
from spdjax.linalg.products import add_identity, matmul, recompose, reweigh, sym


class Spectrum(NamedTuple):
    """Eigenvalues, in no order, and their eigenvectors. If k < d, the others all equal `rest`."""

    values: Float[Array, "... k"]
    vectors: Float[Array, "... d k"]
    rest: Float[Array, "... 1"] | None = None


class Scalar(NamedTuple):
    """A function f of eigenvalues, with one parameter p.

    Attributes:
        value: f(x), from x and p.
        slope: (f(a) − f(b)) / (a − b), from a, b and p. It is f′(a) where a = b.
        repair: Puts back the eigenvalues that rounding took out of the domain of f.
    """

    value: Callable[[Array, Any], Array]
    slope: Callable[[Array, Array, Any], Array]
    repair: Callable[[Array], Array] = jnp.asarray


def along_parameter(f: Scalar) -> Scalar:
    """The function ∂f/∂p."""

    def differentiated(fn: Callable[..., Array], *arguments: Array) -> Array:
        *xs, p = arguments
        return jax.jvp(partial(fn, *xs), (p,), (jnp.ones_like(p),))[1]

    return Scalar(partial(differentiated, f.value), partial(differentiated, f.slope), f.repair)


def decompose(x: Float[Array, "... d d"] | Factored) -> Spectrum:
    """The spectrum of `x`. For a factor F with few rows, it comes from the small matrix FFᵀ."""
    if not isinstance(x, Factored) or x.factor.shape[-2] >= x.factor.shape[-1]:
        return Spectrum(*eigenpairs(dense(x)))
    _, rotation = eigenpairs(matmul(x.factor, x.factor.mT))
    rows = matmul(rotation.mT, x.factor)
    # A null row's direction is noise, which is harmless: its eigenvalue is that of the rest.
    # If the shift is no larger than rounding either, that must hold exactly.
    energy, rest = jnp.sum(rows**2, -1), x.shift[..., None]
    rounding = jnp.finfo(energy.dtype).eps * energy.max(-1, keepdims=True, initial=0)
    null = energy + jnp.abs(rest) <= rounding
    vectors = rows / jnp.sqrt(jnp.where(energy > 0, energy, 1))[..., None]
    return Spectrum(jnp.where(null, 0, energy) + rest, vectors.mT, rest)


def compose(f: Scalar, spectrum: Spectrum, p: ScalarLike) -> Float[Array, "... d d"]:
    """f(X) = U f(Σ) Uᵀ."""
    values, vectors, rest = spectrum
    if rest is None:
        return recompose(vectors, f.value(values, p))
    base = f.value(rest, p)
    return add_identity(recompose(vectors, f.value(values, p) - base), base[..., 0])


def derivative(
    f: Scalar, spectrum: Spectrum, p: ScalarLike, direction: Float[Array, "... d d"]
) -> Float[Array, "... d d"]:
    """U (L ∘ UᵀEU) Uᵀ, the derivative of f along E, where Lᵢⱼ is the slope from λᵢ to λⱼ.

    This map is its own adjoint, so it serves forward and reverse mode alike.
    """
    (values, u, rest), e = spectrum, sym(direction)
    weights = f.slope(values[..., :, None], values[..., None, :], p)
    if rest is None:
        return reweigh(u, weights, e)
    # This is the same sum, with the missing eigenvectors written as I − UUᵀ.
    eu, rest = matmul(e, u), rest[..., None]
    base = f.slope(rest, rest, p)
    cross = f.slope(rest, values[..., None, :], p) - base
    weights = weights - base - cross - cross.mT
    return base * e + sym(matmul(matmul(u, weights * matmul(u.mT, eu)) + 2 * cross * eu, u.mT))
