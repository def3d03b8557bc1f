"""The state of an unfinished run, with a fingerprint of what it was started on."""

import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spdjax import storage
from spdjax.data.sets import digests
from spdjax.features import Extractor
from spdjax.recipes.training_data import TrainingData
from spdjax.train.loop import State


class Checkpoint(storage.Record, tag="spdjax/Checkpoint"):
    """The recipe's start is kept too: computed again, it might round differently."""

    fingerprint: str  # of the data and the settings
    start: Any
    leaves: list[Any]  # of the loop's state


class CheckpointFile:
    """Reads and writes one run's checkpoint. Without a path, it does nothing."""

    def __init__(
        self, path: storage.PathLike | None, training: TrainingData, settings: dict
    ) -> None:
        self.path, self.is_writer = path, training.process == 0
        self.saved: Checkpoint | None = None
        if path is None:
            return
        storage.check_writable(path)
        self.fingerprint = _fingerprint(training, settings)
        exists = Path(path).exists()
        if len(np.unique(training.gather(np.array([exists])))) > 1:
            raise ValueError(f"only some processes see {path}: put it on storage that all share")
        if exists:
            self.saved = storage.load(path, Checkpoint)
            if self.saved.fingerprint != self.fingerprint:
                raise ValueError(
                    f"{path} is from a run with other data or settings: restore them, or delete it"
                )

    def resume(self, fresh: State) -> State:
        """The saved state, or else `fresh`."""
        if self.saved is None:
            return fresh
        return jax.tree.unflatten(jax.tree.structure(fresh), self.saved.leaves)

    def write(self, start: Any, state: State) -> None:
        if self.path is not None and self.is_writer:
            leaves = jax.device_get(jax.tree.leaves(state))
            Checkpoint(self.fingerprint, start, leaves).save(self.path)


def _fingerprint(training: TrainingData, settings: dict) -> str:
    digest = hashlib.sha256(json.dumps([settings, training.classes.tolist()]).encode())
    for column in (training.labels, training.weights, training.groups):
        digest.update(b"" if column is None else column.data)
    digest.update(digests(training.sets).data)
    if isinstance(reader := training.sets.preprocessing, Extractor):  # `digests` saw only the files
        digest.update(repr(reader.replace(name="")).encode())
    return "".join(map(str, training.gather(np.array(digest.hexdigest()))))
