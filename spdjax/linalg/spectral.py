"""Matrix functions whose derivatives are right at repeated eigenvalues.

Each differentiates in reverse mode through one `custom_vjp`. JAX cannot run such a rule forwards,
so `forward_mode=True` swaps in a `custom_jvp` over the same derivative. Either can be
differentiated again.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from spdjax._meshes import auto_sharded, varying_together
from spdjax.linalg.derivatives import differential, spectrum_for
from spdjax.linalg.forms import Factored, Symmetric, dense, dtype, standard
from spdjax.linalg.scalars import EXP, LOG, POWER, RECTIFY, Scalar, along_parameter
from spdjax.linalg.spectrum import Spectrum

_Input = Array | Factored


def logm(
    x: Symmetric, floor: ScalarLike = -jnp.inf, *, forward_mode: bool = False
) -> Float[Array, "... d d"]:
    """The matrix logarithm. A `floor` gives `logm(rectify(x, floor))` for one decomposition."""
    return _apply(LOG, x, floor, forward_mode)


def expm(x: Symmetric, *, forward_mode: bool = False) -> Float[Array, "... d d"]:
    """The matrix exponential of symmetric matrices."""
    return _apply(EXP, x, 0.0, forward_mode)


def powm(x: Symmetric, p: ScalarLike, *, forward_mode: bool = False) -> Float[Array, "... d d"]:
    """The matrix power, differentiable in `p` too."""
    return _apply(POWER, x, p, forward_mode)


def sqrtm(x: Symmetric, *, forward_mode: bool = False) -> Float[Array, "... d d"]:
    """The positive semi-definite square root."""
    return powm(x, 0.5, forward_mode=forward_mode)


def rectify(
    x: Symmetric, eps: ScalarLike = 1e-4, *, forward_mode: bool = False
) -> Float[Array, "... d d"]:
    """The matrices with their eigenvalues raised to at least `eps`."""
    return _apply(RECTIFY, x, eps, forward_mode)


@partial(jax.jit, static_argnums=(0, 3))
@auto_sharded()
def _apply(f: Scalar, x: Symmetric, p: ScalarLike, forward_mode: bool) -> Array:
    if jnp.ndim(p):
        raise ValueError(f"expected a scalar parameter, got shape {jnp.shape(p)}: use jax.vmap")
    x, p = varying_together(standard(x), jnp.asarray(p, dtype(x)))
    return (_value if forward_mode else _reverse)(f, x, p)


def _value(f: Scalar, x: _Input, p: Array) -> Array:
    return _remember(f, x, p)[0]


def _remember(f: Scalar, x: _Input, p: Array) -> tuple[Array, tuple[_Input, Array, Spectrum]]:
    saved = x, p, spectrum_for(f, x)
    return differential(f, *saved), saved


def _pull_back(f: Scalar, saved: tuple[_Input, Array, Spectrum], g: Array) -> tuple[_Input, Array]:
    (dx,) = jax.vjp(dense, saved[0])[1](differential(f, *saved, g))
    return dx, jnp.sum(g * differential(along_parameter(f), *saved))


_reverse = jax.custom_vjp(_value, nondiff_argnums=(0,))
_reverse.defvjp(_remember, _pull_back)
