"""The trained model, whose methods take sets or paths and return NumPy arrays."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Shaped, UInt8

from spdjax import codes, data
from spdjax.arguments import are_paths
from spdjax.data.conforming import load_as
from spdjax.data.sources import Paths
from spdjax.distances import Hamming
from spdjax.features import Extractor
from spdjax.recipes.familiarity import Familiarity
from spdjax.recipes.network import Network, softmax
from spdjax.storage import Record

SetsOrPaths = data.SetsLike | data.PatchSets | Paths


class Answers(NamedTuple):
    """All that a model says of some sets, from one pass over them."""

    labels: Shaped[np.ndarray, " n"]
    probabilities: Float[np.ndarray, "n classes"]
    features: Float[np.ndarray, "n _"]
    unfamiliar: Bool[np.ndarray, " n"]


class SetHasher(Record, tag="spdjax/SetHasher"):
    """What `spdjax.fit` returns: a classifier of sets, and an encoder for `spdjax.Index`.

    Its methods take paths, which it reads as it read its training data, or else what `data.load`
    returns, or an array (n, d, d). Given a `mesh`, they divide the work on frames and matrices
    among this process's devices in it.
    """

    network: Network
    classes: Shaped[np.ndarray, " classes"]
    history: dict[str, Float[np.ndarray, " epochs"]]  # loss and accuracy on the training sets
    settings: dict[str, Any]
    preprocessing: Any = None
    familiarity: Familiarity | None = None

    @property
    def bits(self) -> int:
        return self.network.bits

    def read(self, path: Paths, **options: Any) -> Any:
        """The sets at some paths, read as the training data was. `options` are `data.load`'s."""
        return load_as(self.preprocessing, self.network.width, path, **options)

    def predict(self, sets: SetsOrPaths, mesh: Mesh | None = None) -> Shaped[np.ndarray, " n"]:
        """The most probable label of each set."""
        return self.classes[self.predict_proba(sets, mesh).argmax(-1)]

    def predict_proba(
        self, sets: SetsOrPaths, mesh: Mesh | None = None
    ) -> Float[np.ndarray, "n classes"]:
        """The probability of each of `classes`."""
        return softmax(self.decision_function(sets, mesh))

    def decision_function(
        self, sets: SetsOrPaths, mesh: Mesh | None = None
    ) -> Float[np.ndarray, "n classes"]:
        """The logit of each of `classes`. Their softmax is `predict_proba`."""
        return self._outputs_or_warning(sets, mesh)[1]

    def features(self, sets: SetsOrPaths, mesh: Mesh | None = None) -> Float[np.ndarray, "n _"]:
        """The real values whose signs are the code."""
        return self._outputs_or_warning(sets, mesh)[0]

    def encode(self, sets: SetsOrPaths, mesh: Mesh | None = None) -> UInt8[np.ndarray, "n bytes"]:
        """The packed code of each set."""
        if not self.bits:
            raise ValueError("an SPDNet makes no codes: rank by its `features`")
        return codes.from_signs(self.features(sets, mesh))

    def query(self, sets: SetsOrPaths) -> Hamming:
        """The sets as queries for an index."""
        return Hamming(self.encode(sets))

    def unfamiliar(self, sets: SetsOrPaths, mesh: Mesh | None = None) -> Bool[np.ndarray, " n"]:
        """Whether each set is blank or unlike the training sets, so that its label means little."""
        return self.answers(sets, mesh).unfamiliar

    def answers(self, sets: SetsOrPaths, mesh: Mesh | None = None) -> Answers:
        """The results of `predict`, `predict_proba`, `features` and `unfamiliar` at once."""
        sets = self._conformed(sets)
        features, logits, unfamiliar = self._outputs(sets, mesh)
        if self.familiarity is not None:
            unfamiliar |= self.familiarity.is_unlike(sets, logits)
        return Answers(self.classes[logits.argmax(-1)], softmax(logits), features, unfamiliar)

    def __repr__(self) -> str:
        sizes = f"{self.network.width} features, {self.bits} bits, {len(self.classes)} classes"
        return f"SetHasher({sizes})"

    def _outputs_or_warning(
        self, sets: SetsOrPaths, mesh: Mesh | None
    ) -> tuple[np.ndarray, np.ndarray]:
        sets = self._conformed(sets)
        features, logits, empty = self._outputs(sets, mesh)
        for row in np.flatnonzero(empty)[:1]:
            others = f", nor in {empty.sum() - 1} more" if empty.sum() > 1 else ""
            warnings.warn(
                f"nothing varies in {sets.describe(row)}{others}, so the model has nothing to go "
                "by: its code says nothing, and every class is equally probable",
                stacklevel=3,
            )
        return features, logits

    def _outputs(self, sets: Any, mesh: Mesh | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features and the logits of conformed sets, and which of them are blank."""
        empty = self.network.is_blank(sets)
        if isinstance(sets, data.PatchSets) and (view := self.settings.get("view")):
            # The network knows one kind of matrix, and a still set has no change to show it.
            empty |= ~sets.moving & (view == "change")
            sets = sets.matrices(view)
        features, logits = self.network.outputs(sets, mesh)
        logits[empty] = 0
        return features, logits, empty

    def _conformed(self, given: SetsOrPaths) -> Any:
        """The sets, once they are known to be of the kind that the model was trained on."""
        sets: Any = self.read(given, labelled=False) if are_paths(given) else given  # type: ignore[arg-type]
        ours = self.preprocessing
        if isinstance(sets, data.PatchSets):
            if not (isinstance(ours, Extractor) and ours.is_like(sets.preprocessing)):
                raise ValueError(
                    "these sets were not read with the features that the model was trained on: "
                    "pass their paths, or read them with the model's `read`"
                )
            return sets
        sets = data.as_sets(sets)
        self.network.check(sets)
        trained = self.settings["frame_range"]
        if {trained, frame_range(sets)} == {"uint8", "large"}:
            raise ValueError(
                f"the model was trained on {'' if trained == 'uint8' else 'frames that are not '}"
                "uint8: uint8 is divided by 255 and other types are not, so convert these frames "
                "to the type that it was trained on"
            )
        return sets


def frame_range(sets: data.Sets) -> str | None:
    """The scale of a sample of the frames: "uint8", "small" or "large". Matrices give None.

    Small values are like pixels that were divided by 255.
    """
    if not isinstance(sets, data.ImageSets):
        return None
    if sets.frames.dtype == np.uint8:
        return "uint8"
    sample = sets.frames[:: len(sets.frames) // 64 + 1]
    return "large" if (np.abs(sample) > 2).any() else "small"
