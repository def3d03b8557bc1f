"""The base class of trained networks, which runs one over a collection of sets."""

import weakref
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from spdjax import data, devices, nn
from spdjax.data.pooling import Pooled
from spdjax.storage import Record

Outputs = tuple[Float[np.ndarray, "n features"], Float[np.ndarray, "n classes"]]

_copies: dict[tuple[Any, ...], Any] = {}


class Network(Record):
    """A record whose `__call__` maps a batch of SPD matrices to an `nn.Output`.

    A subclass also has `width` and `bits`, as fields or as properties.

    Attributes:
        width: The width of a matrix, which is the number of features in a frame.
        bits: The length of a code, or 0 if the network makes none.
        eps: The threshold of its ReEig, if it has one.
        keep_mean: Whether its matrices also hold each set's mean frame.
        reads_pictures: Whether it can tell apart sets in which nothing changes.
    """

    if TYPE_CHECKING:  # at run time, a property would keep a subclass from having such a field

        @property
        def width(self) -> int: ...
        @property
        def bits(self) -> int: ...
        @property
        def eps(self) -> float: ...
        @property
        def keep_mean(self) -> bool: ...
        @property
        def reads_pictures(self) -> bool: ...

    else:
        eps, keep_mean, reads_pictures = 0.0, False, False

    def __call__(self, x: Pooled) -> nn.Output:
        raise NotImplementedError

    def check(self, sets: data.Sets) -> None:
        """Refuse frames or matrices that this network cannot take."""
        if sets.features != self.width:
            raise ValueError(
                f"the model was trained on {self.width} features, but these sets have "
                f"{sets.features}"
            )
        if self.keep_mean and isinstance(sets, data.Matrices):
            raise ValueError(
                "this model reads each set's mean frame, which matrices lack: pass ImageSets, or "
                "fit it with keep_mean=False"
            )

    def outputs(self, sets: Any, mesh: Mesh | None = None) -> Outputs:
        """The features and the logits of any number of sets, which are pooled a batch at a time."""

        def run(x: Pooled) -> tuple[Array, Array]:
            return _apply(_placed(self, x[0].device), x)

        among = [None] if mesh is None else mesh.local_devices
        return data.map_pooled(run, sets, self.eps, keep_mean=self.keep_mean, among=among)

    def is_blank(self, sets: data.Sets | data.PatchSets) -> Bool[np.ndarray, " n"]:
        """Whether the network can see nothing in each set.

        A zero matrix is blank. So is a still set, if its picture is flat or cannot be read.
        """
        if isinstance(sets, data.PatchSets):
            return sets.lengths == 0
        if isinstance(sets, data.Matrices):
            return ~np.einsum("nii->ni", sets.matrices).any(1)
        frames = sets.frames.reshape(len(sets.frames), sets.features)
        firsts, lasts = frames[sets.offsets[:-1]], frames[sets.offsets[1:] - 1]
        found = (firsts == lasts).all(1)
        if self.reads_pictures:
            found &= (firsts == firsts[:, :1]).all(1) & (sets.features > 1)
        rows = np.flatnonzero(found).tolist()
        found[rows] = [(sets[row] == sets[row][0]).all() for row in rows]
        return found


def softmax(logits: Float[np.ndarray, "n classes"]) -> Float[np.ndarray, "n classes"]:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def _placed(network: Network, device: jax.Device) -> Network:
    """A copy on `device`, which lasts as long as `network` does."""
    key = id(network), device, jax.dtypes.canonicalize_dtype(float)
    if key not in _copies:
        _copies[key] = jax.device_put(network, device)
        weakref.finalize(network, _copies.pop, key, None)
    return _copies[key]


@devices.program
def _apply(network: Network, x: Pooled) -> tuple[Array, Array]:
    out = network(x)
    return out.features, out.logits
