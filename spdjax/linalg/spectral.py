"""Matrix functions whose derivatives are right at repeated eigenvalues.

Each differentiates in reverse mode through one `custom_vjp`. JAX cannot run such a rule forwards,
so `forward_mode=True` swaps in a `custom_jvp` over the same derivative.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from spdjax.linalg.forms import Factored, Symmetric, dense
from spdjax.linalg.lanes import portable
from spdjax.linalg.scalars import EXP, LOG, POWER, RECTIFY, Scalar
from spdjax.linalg.spectrum import Spectrum, compose, decompose, derivative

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
def _apply(f: Scalar, x: Symmetric, p: ScalarLike, forward_mode: bool) -> Array:
    x = x if isinstance(x, Factored) else dense(x)
    if jnp.ndim(p):
        raise ValueError(f"expected a scalar parameter, got shape {jnp.shape(p)}: use jax.vmap")
    p = jnp.asarray(p, jax.tree.leaves(x)[0].dtype)
    return (_forward if forward_mode else _reverse)(f, x, p)


def _value(f: Scalar, x: _Input, p: Array) -> Array:
    return compose(f, decompose(x), p)


def _remember(f: Scalar, x: _Input, p: Array) -> tuple[Array, tuple[_Input, Array, Spectrum]]:
    spectrum = decompose(x)
    return compose(f, spectrum, p), (x, p, spectrum)


def _pull_back(f: Scalar, saved: tuple[_Input, Array, Spectrum], g: Array) -> tuple[_Input, Array]:
    x, p, spectrum = saved
    (dx,) = jax.vjp(dense, x)[1](derivative(f, spectrum, p, g))
    (dp,) = jax.vjp(partial(compose, f, spectrum), p)[1](g)
    return dx, dp


def _push_forward(
    f: Scalar, primals: tuple[_Input, Array], tangents: tuple[_Input, Array]
) -> tuple[Array, Array]:
    (x, p), (dx, dp) = primals, tangents
    spectrum = decompose(x)
    y, along_p = jax.jvp(partial(compose, f, spectrum), (p,), (dp,))
    with portable():  # JAX may transpose this, and cannot transpose a kernel
        return y, along_p + derivative(f, spectrum, p, jax.jvp(dense, (x,), (dx,))[1])


_reverse = jax.custom_vjp(_value, nondiff_argnums=(0,))
_reverse.defvjp(_remember, _pull_back)
_forward = jax.custom_jvp(_value, nondiff_argnums=(0,))
_forward.defjvp(_push_forward)
