"""The trained model, with NumPy in and out."""

import weakref
from typing import Any, Protocol

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Shaped, UInt8

from spdjax import codes, data, devices, nn
from spdjax.data.pooling import Pooled
from spdjax.distances import Hamming
from spdjax.storage import Record
from spdjax.train.stills import blank

_copies: dict[tuple[Any, ...], Any] = {}


class Network(Protocol):
    """A record that is also a pure function of pooled sets."""

    @property
    def width(self) -> int: ...  # the features of a frame

    @property
    def bits(self) -> int: ...

    @property
    def eps(self) -> float: ...  # a bound on the eigenvalues that saves it work

    @property
    def keep_mean(self) -> bool: ...  # how its frames are pooled

    @property
    def reads_pictures(self) -> bool: ...  # whether it can tell still sets apart

    def __call__(self, x: Pooled) -> nn.Output: ...


class SetHasher(Record, tag="spdjax/SetHasher"):
    """What `spdjax.fit` returns: a classifier of sets, and an encoder for `spdjax.Index`.

    Its methods take `ImageSets`, `Matrices` or an array (n, d, d). Given a `mesh`, they share the
    work among this process's devices in it.
    """

    network: Network
    classes: Shaped[np.ndarray, " classes"]
    history: dict[str, Float[np.ndarray, " epochs"]]  # loss and accuracy on the training sets
    settings: dict[str, Any]
    preprocessing: Any = None

    @property
    def bits(self) -> int:
        return self.network.bits

    def predict(self, sets: data.SetsLike, mesh: Mesh | None = None) -> Shaped[np.ndarray, " n"]:
        """The most probable label of each set."""
        return self.classes[self.predict_proba(sets, mesh).argmax(-1)]

    def predict_proba(
        self, sets: data.SetsLike, mesh: Mesh | None = None
    ) -> Float[np.ndarray, "n classes"]:
        """The probability of each of `classes`."""
        logits = self.decision_function(sets, mesh)
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        return odds / odds.sum(-1, keepdims=True)

    def decision_function(
        self, sets: data.SetsLike, mesh: Mesh | None = None
    ) -> Float[np.ndarray, "n classes"]:
        """The logit of each of `classes`. Their softmax is `predict_proba`."""
        return self._outputs(sets, mesh)[1]

    def features(self, sets: data.SetsLike, mesh: Mesh | None = None) -> Float[np.ndarray, "n _"]:
        """The real values whose signs are the code."""
        return self._outputs(sets, mesh)[0]

    def encode(self, sets: data.SetsLike, mesh: Mesh | None = None) -> UInt8[np.ndarray, "n bytes"]:
        """The packed code of each set."""
        if not self.bits:
            raise ValueError("an SPDNet makes no codes: rank by its `features`")
        return codes.from_signs(self.features(sets, mesh))

    def query(self, sets: data.SetsLike) -> Hamming:
        return Hamming(self.encode(sets))

    def __repr__(self) -> str:
        sizes = f"{self.network.width} features, {self.bits} bits, {len(self.classes)} classes"
        return f"SetHasher({sizes})"

    def _outputs(self, sets: data.SetsLike, mesh: Mesh | None) -> tuple[np.ndarray, np.ndarray]:
        sets, network = data.as_sets(sets), self.network
        if sets.features != network.width:
            raise ValueError(
                f"the model was trained on {network.width} features, but these sets have "
                f"{sets.features}"
            )
        if network.keep_mean and isinstance(sets, data.Matrices):
            raise ValueError(
                "this model reads each set's mean frame, which matrices lack: pass ImageSets, or "
                "fit it with keep_mean=False"
            )
        trained = self.settings["frame_range"]
        if {trained, frame_range(sets)} == {"uint8", "large"}:
            raise ValueError(
                f"the model was trained on {'' if trained == 'uint8' else 'frames that are not '}"
                "uint8: uint8 is divided by 255 and other types are not, so convert these frames "
                "to the type that it was trained on"
            )
        among = [None] if mesh is None else mesh.local_devices

        def run(x: Pooled) -> tuple[Array, Array]:
            return _apply(_placed(network, x[0].device), x)

        features, logits = data.map_pooled(
            run, sets, network.eps, keep_mean=network.keep_mean, among=among
        )
        logits[blank(sets, network.reads_pictures)] = 0
        return features, logits


def frame_range(sets: data.Sets) -> str | None:
    """Whether frames are "uint8", "small" like pixels divided by 255, or "large", by a sample."""
    if not isinstance(sets, data.ImageSets):
        return None
    if sets.frames.dtype == np.uint8:
        return "uint8"
    sample = sets.frames[:: len(sets.frames) // 64 + 1]
    return "large" if (np.abs(sample) > 2).any() else "small"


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
