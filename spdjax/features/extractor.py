"""`Extractor`: which network turns pictures into tokens, and how it is shown them."""

import functools
import math
import threading
from pathlib import Path
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import UInt8

from spdjax import devices
from spdjax.features import weights
from spdjax.features.dinov2 import Dinov2, Params, Tokens, tokens
from spdjax.features.pooling import central_patches
from spdjax.storage import PathLike, Record

MAX_PATCHES = 1369  # the size that DINOv2 was trained at
_ASPECTS = (9 / 16, 3 / 4, 1.0, 4 / 3, 16 / 9)  # each one needs a compiled program of its own
_loading = threading.Lock()


class Extractor(Record, tag="spdjax/Extractor"):
    """How files become patch tokens. A model keeps this, and reads its queries with it.

    Attributes:
        name: The network's name, or the folder that holds it.
        digest: The fingerprint of its weights. Other weights are refused.
        patches: About how many patches a picture is resized to, corners included.
        every: The seconds between the frames that are taken from a clip.
    """

    name: str = struct.field(pytree_node=False)
    digest: str = struct.field(pytree_node=False)
    patches: int = struct.field(pytree_node=False, default=108)
    every: float = struct.field(pytree_node=False, default=0.5)

    def __post_init__(self) -> None:
        if not 4 <= self.patches <= MAX_PATCHES:
            raise ValueError(f"a picture has 4 to {MAX_PATCHES:,} patches, not {self.patches:,}")
        if not 0 < self.every < math.inf:
            raise ValueError(f"`every` must be a positive number of seconds, not {self.every}")

    @classmethod
    def of(cls, name: PathLike = weights.DEFAULT, **settings: float) -> Self:
        """The extractor with the weights that `features.pretrained(name)` loads."""
        return cls(_absolute(name), weights.digest(name), **settings)  # type: ignore[arg-type]

    def moved(self, name: PathLike) -> Self:
        """The same extractor, with its weights taken from another place."""
        moved = self.replace(name=_absolute(name))
        _check(moved.name, moved.digest)
        return moved

    def is_like(self, other: object) -> bool:
        """Whether another extractor gives the same tokens, wherever its weights are kept."""
        return isinstance(other, Extractor) and other.replace(name=self.name) == self

    @property
    def network(self) -> Dinov2:
        return weights.architecture(self.name)

    def size(self, height: float, width: float) -> tuple[int, int]:
        """The height and width in pixels at which the network is shown a picture."""
        aspect = min(_ASPECTS, key=lambda aspect: abs(math.log(aspect * height / width)))
        rows, columns = (round(math.sqrt(self.patches * a)) for a in (1 / aspect, aspect))
        patch = self.network.patch
        return rows * patch, columns * patch

    def __call__(self, pictures: UInt8[np.ndarray, "frames rows columns 3"]) -> Tokens:
        """The tokens of the `central_patches` of pictures of such a size.

        The products are in the device's fastest type.
        """
        with _loading:
            network, params = _prepared(self.name, self.digest, devices.current())
        keep = central_patches(*(side // network.patch for side in pictures.shape[1:3]))
        return tokens(network, params, pictures, keep)  # type: ignore[arg-type]


def _absolute(name: PathLike) -> str:
    return str(name if name in weights.NAMES else Path(name).expanduser().absolute())


def _check(name: str, digest: str) -> None:
    if weights.digest(name) != digest:
        raise ValueError(
            f"the weights in {name} are not those that the model was made with: pass --features "
            "with the folder of the original weights, or make the model again"
        )


@functools.lru_cache(2)
def _prepared(name: str, digest: str, device: jax.Device) -> tuple[Dinov2, Params]:
    """The network for a device, with its large matrices rounded once and for all."""
    _check(name, digest)
    network, params = weights.pretrained(name)
    if _has_bfloat16(device):
        network = network.clone(dtype=jnp.bfloat16)
        params |= {key: p.astype(jnp.bfloat16) for key, p in params.items() if p.ndim == 2}
    return network, jax.device_put(params, device)


def _has_bfloat16(device: jax.Device) -> bool:
    """Whether a device multiplies bfloat16 in hardware. Elsewhere it is slower than float32."""
    if device.platform == "gpu":
        return not device.compute_capability.startswith(("5.", "6.", "7."))  # before Ampere
    if device.platform == "cpu":
        description = Path("/proc/cpuinfo")
        return description.exists() and b"avx512_bf16" in description.read_bytes()
    return True
