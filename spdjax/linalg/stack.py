"""BiMap, ReEig, BiMap, ..., BiMap for little more than the cost of one BiMap.

If W has orthonormal columns and X ⪰ εI, then WᵀXW ⪰ εI. So only the first ReEig can act, and only
on matrices with an eigenvalue below ε. The others pass through one merged weight, and a loop visits
the few that remain.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from spdjax.linalg.forms import Factored, Symmetric, at_least, congruence, dense
from spdjax.linalg.products import matmul
from spdjax.linalg.scalars import RECTIFY
from spdjax.linalg.spectrum import Spectrum, compose, decompose, derivative

_Input = Array | Factored
_GROUP = 32  # matrices a turn of the loop
_FEW = 8  # a CPU takes up to this many singly


def rectified_stack(
    x: Symmetric, weights: Sequence[Float[Array, "_ _"]], eps: float
) -> Float[Array, "... k k"] | Factored:
    """`x` through a BiMap for each orthonormal weight, with a ReEig between each two."""
    if len(weights) < 2:
        return reduce(congruence, weights, x if isinstance(x, Factored) else dense(x))
    first, later = weights[0], reduce(lambda w, v: matmul(v, w), reversed(weights[1:]))
    merged = dense(congruence(x, matmul(first, later)))
    active = ~at_least(x, eps)
    if not active.size:
        return merged
    x = x if isinstance(x, Factored) else dense(x)
    flat = jax.tree.map(lambda a: a.reshape(active.size, *a.shape[active.ndim :]), x)
    rectified = _rectified(eps, flat, first, later, active.ravel()).reshape(merged.shape)
    return jnp.where(active[..., None, None], rectified, merged)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _rectified(eps: float, x: _Input, first: Array, later: Array, active: Array) -> Array:
    """The literal layers for the `active` matrices, and zeros for the others."""
    return _forward(eps, x, first, later, active)[0]


def _forward(
    eps: float, x: _Input, first: Array, later: Array, active: Array
) -> tuple[Array, tuple[Any, ...]]:
    def layers(x: _Input) -> tuple[Array, Spectrum]:
        spectrum = decompose(congruence(x, first))
        return _after(eps, spectrum, later), spectrum

    def visit(rows: Array, results: Any) -> Any:
        return _put(results, rows, layers(_take(x, rows)))

    y, spectrum = _for_active(active, visit, _zeros(jax.eval_shape(layers, x)))
    return y, (x, first, later, active, spectrum)


def _backward(eps: float, saved: tuple[Any, ...], g: Array) -> tuple[Any, ...]:
    x, first, later, active, spectra = saved

    def visit(rows: Array, gradients: Any) -> Any:
        spectrum = _take(spectra, rows)
        dy = g.at[rows].get(mode="fill", fill_value=0)
        (d_later,) = jax.vjp(partial(_after, eps, spectrum), later)[1](dy)
        d_hidden = derivative(RECTIFY, spectrum, eps, congruence(dy, later.mT))
        dx, d_first = jax.vjp(_before, _take(x, rows), first)[1](d_hidden)
        return _put(gradients[0], rows, dx), gradients[1] + d_first, gradients[2] + d_later

    return *_for_active(active, visit, _zeros((x, first, later))), None


_rectified.defvjp(_forward, _backward)


def _before(x: _Input, first: Array) -> Array:
    return dense(congruence(x, first))


def _after(eps: float, spectrum: Spectrum, later: Array) -> Array:
    return compose(RECTIFY, spectrum._replace(vectors=matmul(later.mT, spectrum.vectors)), eps)


def _for_active(
    active: Bool[Array, " n"], visit: Callable[[Int[Array, " group"], Any], Any], state: Any
) -> Any:
    """Fold `visit` over the active rows, in groups. The last group is padded with row n."""
    n = len(active)

    def loop(group: int, count: Array, state: Any) -> Any:
        # With room for one turn only, XLA would move its work out of the loop, and always do it.
        (rows,) = jnp.nonzero(active, size=(n // group + 1) * group, fill_value=n)
        turns = -(-count // group)
        return lax.fori_loop(0, turns, lambda i, s: visit(rows.reshape(-1, group)[i], s), state)

    def on_cpu(count: Array, state: Any) -> Any:
        if n <= _FEW:
            return loop(1, count, state)
        return grouped(count * (count > _FEW), loop(1, count * (count <= _FEW), state))

    grouped = partial(loop, min(n, _GROUP))
    return lax.platform_dependent(active.sum(), state, cpu=on_cpu, default=grouped)


def _take(tree: Any, rows: Array) -> Any:
    return jax.tree.map(lambda a: a.at[rows].get(mode="clip"), tree)


def _put(tree: Any, rows: Array, values: Any) -> Any:
    return jax.tree.map(lambda a, value: a.at[rows].set(value, mode="drop"), tree, values)


def _zeros(tree: Any) -> Any:
    return jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), tree)
