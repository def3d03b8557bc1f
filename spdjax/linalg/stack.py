"""BiMap, ReEig, BiMap, ..., BiMap for little more than the cost of one BiMap.

If W has orthonormal columns and X ⪰ εI, then WᵀXW ⪰ εI. So only the first ReEig can act, and only
on matrices with an eigenvalue below ε. The others pass through one merged weight, and a loop visits
the few that remain. Weights that are not orthonormal take the literal layers instead.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from spdjax._meshes import auto_sharded, varying_like, varying_together
from spdjax._rules import differentiated_as
from spdjax.linalg import stiefel
from spdjax.linalg.bimap import congruence
from spdjax.linalg.forms import Factored, Symmetric, at_least, standard
from spdjax.linalg.functions import RECTIFY, rectify
from spdjax.linalg.products import floating, gram, matmul, recompose
from spdjax.linalg.spectrum import Spectrum, decompose, derivative
from spdjax.linalg.subsets import fold_rows, put, take

_Input = Array | Factored
_Weights = Sequence[Float[Array, "_ _"]]


def rectified_stack(
    x: Symmetric, weights: _Weights, eps: float, *, forward_mode: bool = False
) -> Float[Array, "... k k"] | Factored:
    """`x` through a BiMap for each weight, with a ReEig between each two.

    It is fast for orthonormal weights and first derivatives in reverse mode, and exact for all.
    """
    return _stack(x, tuple(weights), float(eps), forward_mode) if weights else standard(x)


@partial(jax.jit, static_argnums=(2, 3))
@auto_sharded()
def _stack(x: Symmetric, weights: _Weights, eps: float, forward_mode: bool) -> Array:
    if len(weights) == 1 or forward_mode:
        return _literal(eps, x, weights)
    weights = [floating(w) for w in weights]
    orthonormal = jnp.stack([stiefel.contains(w) for w in weights]).all()
    merged = congruence(x, _product(weights))
    active = ~(at_least(x, eps) & orthonormal)
    count = math.prod(active.shape)
    if count == 0:
        return merged
    flat = jax.tree.map(lambda a: a.reshape(count, *a.shape[active.ndim :]), standard(x))
    operands = jax.tree.map(lambda a: a.astype(merged.dtype), (flat, weights))
    rectified = _rectified(eps, orthonormal, *varying_together(active.ravel(), *operands))
    return jnp.where(active[..., None, None], rectified.reshape(merged.shape), merged)


def _literal(eps: float, x: Symmetric, weights: _Weights) -> Array:
    y = congruence(x, weights[0])
    for w in weights[1:]:
        y = congruence(rectify(y, eps, forward_mode=True), w)
    return y


def _literal_gradients(eps: float, x: _Input, weights: _Weights, g: Array) -> tuple[Any, ...]:
    return jax.vjp(partial(_literal, eps), x, weights)[1](g)


def _product(weights: _Weights) -> Array:
    return reduce(lambda w, v: matmul(v, w), reversed(weights))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _rectified(
    eps: float, orthonormal: Array, active: Bool[Array, " n"], x: _Input, weights: _Weights
) -> Array:
    """The literal layers for the `active` matrices. The results for the others mean nothing."""
    return _forward(eps, orthonormal, active, x, weights)[0]


def _forward(
    eps: float, orthonormal: Array, active: Array, *operands: Any
) -> tuple[Array, tuple[Any, ...]]:
    x, weights = lax.stop_gradient(operands)

    def layers(x: _Input) -> tuple[Array, Spectrum]:
        spectrum = decompose(_before(x, weights[0]))
        return _after(eps, spectrum, weights[1:]), spectrum

    def visit(rows: Array, results: Any) -> Any:
        return put(results, rows, layers(take(x, rows)))

    blank = _zeros(jax.eval_shape(layers, x), active)
    y, spectra = fold_rows(active & orthonormal, visit, blank)
    y = lax.cond(orthonormal, lambda: y, lambda: _literal(eps, x, weights))
    return _as(partial(_literal, eps), y, *operands), (orthonormal, active, *operands, spectra)


def _backward(eps: float, saved: tuple[Any, ...], g: Array) -> tuple[Any, ...]:
    orthonormal, active, x, weights, spectra = lax.stop_gradient(saved)
    dy = lax.stop_gradient(g)

    def visit(rows: Array, gradients: Any) -> Any:
        spectrum, part = take(spectra, rows), dy.at[rows].get(mode="fill", fill_value=0)
        (d_later,) = jax.vjp(partial(_after, eps, spectrum), weights[1:])[1](part)
        d_hidden = derivative(RECTIFY, spectrum, eps, congruence(part, _product(weights[1:]).mT))
        dx, d_first = jax.vjp(congruence, take(x, rows), weights[0])[1](d_hidden)
        return put(gradients[0], rows, dx), jax.tree.map(jnp.add, gradients[1], [d_first, *d_later])

    def visited() -> Any:
        blank = _zeros((x, weights), active)
        # Without this test, XLA would move the weights' own products out of a loop of no turns.
        return lax.cond(active.any(), lambda: fold_rows(active, visit, blank), lambda: blank)

    gradients = lax.cond(orthonormal, visited, lambda: _literal_gradients(eps, x, weights, dy))
    return None, None, *_as(partial(_literal_gradients, eps), gradients, *saved[2:4], g)


_rectified.defvjp(_forward, _backward)


def _as(plain: Callable[..., Any], value: Any, *operands: Any) -> Any:
    """`value`, with the derivatives of the equal `plain(*operands)`, since the loops have none."""
    return differentiated_as(lambda _, *xs: plain(*xs), lambda value, *_: value)(value, *operands)


def _before(x: _Input, first: Array) -> _Input:
    """The first BiMap. An orthonormal weight does not change the shift of a `Factored`."""
    if isinstance(x, Factored):
        return Factored(matmul(x.factor, first), x.shift)
    return congruence(x, first)


def _after(eps: float, spectrum: Spectrum, later: _Weights) -> Array:
    """The first ReEig, and the BiMaps after it."""
    (values, vectors, rest), w = spectrum, _product(later)
    turned, raised = matmul(w.mT, vectors), jnp.maximum(values, eps)
    if rest is None:
        return recompose(turned, raised)
    base = jnp.maximum(rest, eps)
    # WᵀW is the identity, but it is written out because the weights need its gradient.
    return recompose(turned, raised - base) + base[..., None] * gram(w)


def _zeros(tree: Any, like: Array) -> Any:
    return varying_like(jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), tree), like)
