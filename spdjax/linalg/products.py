"""Products and rearrangements of batched matrices."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from spdjax._kernels import available, with_kernel
from spdjax._meshes import auto_sharded

Matrix = Float[Array, "... d d"]


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """`a @ b` at the highest precision: an accelerator's default loses small eigenvalues."""
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


@jax.custom_jvp
def gram(rows: Float[Array, "... n d"]) -> Float[Array, "... d d"]:
    """The Gram matrix RᵀR of the columns."""
    return matmul(rows.mT, rows)


@gram.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The derivative is dRᵀR plus its transpose. With few rows, a product beats transposing."""
    (rows,), (change,) = primals, tangents
    half = matmul(change.mT, rows)
    other = half.mT if rows.shape[-2] >= rows.shape[-1] else matmul(rows.mT, change)
    return gram(rows), half + other


def sandwich(a: Matrix, x: Matrix) -> Matrix:
    """AXAᵀ, for a symmetric X."""
    # In this order, one A and a stack of X make two large products instead of many small ones.
    return matmul(matmul(x, a.mT).mT, a.mT)


def recompose(u: Float[Array, "... d k"], values: Float[Array, "... k"]) -> Matrix:
    """U diag(values) Uᵀ."""
    in_kernel = u.shape[-1] == u.shape[-2] and available()
    return (_recompose_in_kernel if in_kernel else _recompose)(u.mT, values[..., None, :])


def _recompose(rows: Float[Array, "... k d"], values: Float[Array, "... 1 k"]) -> Matrix:
    return matmul(rows.mT * values, rows)


_recompose_in_kernel = with_kernel(_recompose)


def reweigh(u: Matrix, weights: Matrix, e: Matrix) -> Matrix:
    """U (weights ∘ UᵀEU) Uᵀ."""
    inner = matmul(matmul(u.mT, e), u)
    return matmul(matmul(u, weights * inner), u.mT)


def squared_distances(
    a: Float[Array, "... n d"], b: Float[Array, "... m d"]
) -> Float[Array, "... n m"]:
    """The squared distances between the rows of `a` and those of `b`, from one product.

    The error is relative to the rows' squared norms. That is enough for a broad RBF kernel. To rank
    rows that are close together, use `squares.accurate_squared_distances`.
    """
    norms = jnp.square(a).sum(-1)[..., None] + jnp.square(b).sum(-1)[..., None, :]
    return jnp.maximum(norms - 2 * matmul(a, b.mT), 0)


def floating(x: ArrayLike) -> Array:
    """`x` as a real array of at least single precision."""
    x = jnp.asarray(x)
    if jnp.iscomplexobj(x):
        raise TypeError(f"expected real values, got {x.dtype}")
    return x if x.dtype == jnp.float64 else x.astype(jnp.float32)


def square(x: ArrayLike) -> Float[Array, "... d d"]:
    """`x` as floating-point square matrices."""
    x = floating(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"expected square matrices (..., d, d), got shape {x.shape}")
    return x


def sym(x: Float[Array, "... d d"]) -> Float[Array, "... d d"]:
    """The symmetric part, (X + Xᵀ) / 2."""
    return (x + x.mT) / 2


def diagonal(x: Float[Array, "... d d"]) -> Float[Array, "... d"]:
    """The diagonal, as a strided slice. On a CPU, `jnp.diagonal` would read the whole matrix."""
    d = x.shape[-1]
    return lax.slice_in_dim(x.reshape(*x.shape[:-2], d * d), 0, None, d + 1, axis=-1)


def add_identity(x: Float[Array, "... d d"], shift: ArrayLike) -> Float[Array, "... d d"]:
    """X + shift·I, with one shift for all matrices or one for each."""
    return x + jnp.asarray(shift, x.dtype)[..., None, None] * jnp.eye(x.shape[-1], dtype=x.dtype)


@auto_sharded()
def vech(x: Float[ArrayLike, "... d d"]) -> Float[Array, "... d*(d+1)/2"]:
    """The upper triangle by rows, times √2 off the diagonal, so that inner products are kept."""
    x = square(x)
    d = x.shape[-1]
    rows, columns = np.triu_indices(d)
    entries = x.reshape(*x.shape[:-2], d * d).at[..., rows * d + columns]
    weights = np.where(rows == columns, 1, math.sqrt(2)).astype(x.dtype)
    return entries.get(unique_indices=True, indices_are_sorted=True) * weights


@auto_sharded(core=1)
def unvech(v: Float[ArrayLike, "... d*(d+1)/2"]) -> Float[Array, "... d d"]:
    """The inverse of `vech`."""
    v = floating(v)
    d = math.isqrt(2 * v.shape[-1])
    if d * (d + 1) // 2 != v.shape[-1]:
        raise ValueError(f"{v.shape[-1]} values do not fill the triangle of a square matrix")
    rows, columns = np.triu_indices(d)
    position = np.empty((d, d), np.int32)
    position[rows, columns] = position[columns, rows] = np.arange(len(rows))
    return v[..., position] * np.where(np.eye(d), 1, math.sqrt(0.5)).astype(v.dtype)


def average(x: Float[Array, "n d d"], weights: Float[Array, " n"]) -> Float[Array, "d d"]:
    """The weighted sum of matrices."""
    return jnp.tensordot(weights, x, 1, precision=lax.Precision.HIGHEST)
