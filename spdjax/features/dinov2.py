"""DINOv2 (Oquab et al. 2023), a vision transformer that gives a token for each patch of a picture.

The parameters have the names and layouts of the published checkpoints.
"""

import functools
import math
from typing import Any, NamedTuple

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Int, Num

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's red, green and blue

Params = dict[str, Any]
Kept = Int[ArrayLike, " patches"] | None


class Tokens(NamedTuple):
    """The last layer's output, after its LayerNorm. Patches are listed row by row."""

    summary: Float[Array, "... width"]  # the class token
    patches: Float[Array, "... patches width"]


class Dinov2(flax.linen.Module):
    """Pictures (..., rows, columns, 3) to `Tokens`. The defaults describe DINOv2-small.

    Pictures of uint8 are normalised here, and floats are taken as already normalised. They may
    have any size, and pixels beyond the last whole patch are ignored. Given `keep`, the numbers of
    some patches, the network sees those alone.

    Attributes:
        hidden: The width inside each block's feed-forward part.
        grid: The patches along one side of the pictures that the positions were learned on.
        gated: Whether the feed-forward part is SwiGLU, as in the giant model, or else GELU.
        dtype: The type of the products' operands. Sums, norms and outputs stay in float32 or wider.
    """

    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    patch: int = 14
    grid: int = 37
    gated: bool = False
    eps: float = 1e-6
    dtype: DTypeLike | None = None

    @flax.linen.compact
    def __call__(self, pictures: Num[Array, "... rows columns 3"], keep: Kept = None) -> Tokens:
        shapes = parameter_shapes(self).items()
        params = {name: self.param(name, _initialiser(name), shape) for name, shape in shapes}
        return tokens(self, params, pictures, keep)


def tokens(
    network: Dinov2, params: Params, pictures: Num[Array, "... rows columns 3"], keep: Kept = None
) -> Tokens:
    """`network.apply({"params": params}, pictures, keep)` as a pure function.

    All blocks share one compiled program, so a call without `jit` is as fast, and starts sooner.
    """
    if pictures.ndim < 3 or pictures.shape[-1] != 3 or min(pictures.shape[-3:-1]) < network.patch:
        raise ValueError(
            f"expected RGB pictures (..., rows, columns, 3) of at least {network.patch} pixels a "
            f"side, not shape {pictures.shape}"
        )
    tree = unflatten_dict(params, sep=".")
    x = _embed(tree["embeddings"], pictures, keep, network.dtype)
    for layer in range(network.depth):
        x = _block(
            tree["encoder"]["layer"][str(layer)], x, network.heads, network.eps, network.dtype
        )
    return _finish(tree["layernorm"], x, network.eps)


def parameter_shapes(network: Dinov2) -> dict[str, tuple[int, ...]]:
    """The name and shape of each parameter. A linear map's weight is (outputs, inputs)."""
    d, hidden = network.width, network.hidden
    block: dict[str, tuple[int, ...]] = {"norm1": (d,), "norm2": (d,)}
    block |= {f"attention.attention.{part}": (d, d) for part in ("query", "key", "value")}
    block |= {"attention.output.dense": (d, d)}
    if network.gated:
        block |= {"mlp.weights_in": (2 * hidden, d), "mlp.weights_out": (d, hidden)}
    else:
        block |= {"mlp.fc1": (hidden, d), "mlp.fc2": (d, hidden)}
    layers = [f"encoder.layer.{layer}" for layer in range(network.depth)]
    weights: dict[str, tuple[int, ...]] = {
        "embeddings.patch_embeddings.projection": (d, 3, network.patch, network.patch),
        **{f"{layer}.{name}": shape for layer in layers for name, shape in block.items()},
        "layernorm": (d,),
    }
    return {
        "embeddings.cls_token": (1, 1, d),
        "embeddings.position_embeddings": (1, 1 + network.grid**2, d),
        **{f"{name}.weight": shape for name, shape in weights.items()},
        **{f"{name}.bias": shape[:1] for name, shape in weights.items()},
        **{f"{layer}.layer_scale{n}.lambda1": (d,) for layer in layers for n in (1, 2)},
    }


def _initialiser(name: str) -> Any:
    if name.endswith("bias"):
        return jax.nn.initializers.zeros
    if "norm" in name or "scale" in name:
        return jax.nn.initializers.ones
    return jax.nn.initializers.normal(0.02)


@functools.partial(jax.jit, static_argnums=3)
def _embed(
    params: Params, pictures: Num[Array, "... rows columns 3"], keep: Kept, dtype: DTypeLike | None
) -> Float[Array, "... tokens width"]:
    """The class token and each patch's projection, plus their positions."""
    if pictures.dtype == jnp.uint8:
        pictures = (pictures / np.float32(255) - np.array(MEAN, "f")) / np.array(DEVIATION, "f")
    projection = params["patch_embeddings"]["projection"]
    width, _, patch, _ = projection["weight"].shape
    *batch, rows, columns, _ = pictures.shape
    rows, columns = rows // patch, columns // patch
    whole = pictures[..., : rows * patch, : columns * patch, :]
    patches = jnp.einsum(
        "...aibjc->...abcij", whole.reshape(*batch, rows, patch, columns, patch, 3)
    )
    flat = projection | {"weight": projection["weight"].reshape(width, -1)}
    x = _linear(flat, patches.reshape(*batch, rows * columns, 3 * patch**2), dtype)

    positions = params["position_embeddings"][0]
    grid = math.isqrt(len(positions) - 1)
    learned = positions[1:].reshape(grid, grid, width)
    down, across = _bicubic(rows, grid), _bicubic(columns, grid)
    x += jnp.einsum("ai,bj,ijd->abd", down, across, learned, precision="highest").reshape(-1, width)
    x = x if keep is None else x[..., keep, :]
    first = jnp.broadcast_to(params["cls_token"][0] + positions[0], (*batch, 1, width))
    return jnp.concatenate([first, x], -2)


def _bicubic(new: int, old: int) -> Float[np.ndarray, "new old"]:
    """Keys's cubic interpolation as PyTorch does it: a = −3/4, edges repeated, no smoothing.

    `jax.image.resize` has a = −1/2, which would not give the published network.
    """
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    t = np.abs(taps - centres)
    weights = np.where(t <= 1, (1.25 * t - 2.25) * t**2 + 1, -0.75 * (t - 1) * (t - 2) ** 2)
    places = np.eye(old)[taps.clip(0, old - 1).astype(int)]
    return np.einsum("nt,nto->no", weights, places).astype(np.float32)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _block(
    params: Params, x: Float[Array, "... tokens width"], heads: int, eps: float, dtype: Any
) -> Float[Array, "... tokens width"]:
    attended = _attention(params["attention"], _norm(params["norm1"], x, eps), heads, dtype)
    x += params["layer_scale1"]["lambda1"] * attended
    fed = _feed_forward(params["mlp"], _norm(params["norm2"], x, eps), dtype)
    return x + params["layer_scale2"]["lambda1"] * fed


def _attention(params: Params, x: Array, heads: int, dtype: DTypeLike | None) -> Array:
    query, key, value = (
        _linear(params["attention"][part], x, dtype).reshape(*x.shape[:-1], heads, -1)
        for part in ("query", "key", "value")
    )
    scores = _product("...qhd,...khd->...hqk", query / math.sqrt(query.shape[-1]), key, dtype)
    # The softmax's division comes after the product, where there are fewer numbers to divide.
    odds = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    mixed = _product("...hqk,...khd->...hqd", odds, value, dtype) / odds.sum(-1, keepdims=True)
    return _linear(params["output"]["dense"], mixed.swapaxes(-2, -3).reshape(x.shape), dtype)


def _feed_forward(params: Params, x: Array, dtype: DTypeLike | None) -> Array:
    if "fc1" in params:
        x = _linear(params["fc1"], x, dtype)
        gelu = x * (1 + jax.lax.erf(x / math.sqrt(2))) / 2
        return _linear(params["fc2"], gelu, dtype)
    gate, value = jnp.split(_linear(params["weights_in"], x, dtype), 2, -1)
    return _linear(params["weights_out"], jax.nn.silu(gate) * value, dtype)


@functools.partial(jax.jit, static_argnums=2)
def _finish(params: Params, x: Float[Array, "... tokens width"], eps: float) -> Tokens:
    x = _norm(params, x, eps)
    return Tokens(x[..., 0, :], x[..., 1:, :])


def _norm(params: Params, x: Array, eps: float) -> Array:
    x = x - x.mean(-1, keepdims=True)
    return (
        x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + eps) * params["weight"] + params["bias"]
    )


def _linear(params: Params, x: Array, dtype: DTypeLike | None) -> Array:
    return _product("...i,oi->...o", x, params["weight"], dtype) + params["bias"]


def _product(formula: str, a: Array, b: Array, dtype: DTypeLike | None) -> Array:
    """An einsum of operands rounded to `dtype`. With None, it is exact on a GPU or TPU too."""
    if dtype is None:
        return jnp.einsum(formula, a, b, precision="highest")
    wide = jnp.promote_types(dtype, jnp.float32)
    return jnp.einsum(formula, a.astype(dtype), b.astype(dtype), preferred_element_type=wide)
