"""The state of an unfinished run, with a fingerprint of what it was started on."""

import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spdjax import storage
from spdjax.data.identity import digests
from spdjax.recipes.training_data import Share
from spdjax.train.loop import State


class Checkpoint(storage.Record, tag="spdjax/Checkpoint"):
    fingerprint: str
    start: Any  # computed again, it could round differently, and no longer fit the leaves
    leaves: list[Any]


class Keeper:
    """Reads and writes one run's checkpoint, or does nothing without a path."""

    def __init__(self, path: storage.PathLike | None, share: Share, settings: dict) -> None:
        self.path, self.share = path, share
        self.saved: Checkpoint | None = None
        if path is None:
            return
        storage.check_writable(path)
        self.fingerprint = _fingerprint(share, settings)
        exists = Path(path).exists()
        if len(np.unique(share.gather(np.array([exists])))) > 1:
            raise ValueError(f"only some processes see {path}: put it on storage that all share")
        if exists:
            self.saved = storage.load(path, Checkpoint)
            if self.saved.fingerprint != self.fingerprint:
                raise ValueError(
                    f"{path} is from a run with other data or settings: restore them, or delete it"
                )

    @property
    def start(self) -> Any:
        return self.saved and self.saved.start

    def resume(self, fresh: State) -> State:
        """The saved state, or else `fresh`."""
        if self.saved is None:
            return fresh
        return jax.tree.unflatten(jax.tree.structure(fresh), self.saved.leaves)

    def keep(self, start: Any, state: State) -> None:
        if self.path is not None and self.share.process == 0:
            Checkpoint(self.fingerprint, start, jax.device_get(jax.tree.leaves(state))).save(
                self.path
            )


def _fingerprint(share: Share, settings: dict) -> str:
    digest = hashlib.sha256(json.dumps([settings, share.classes.tolist()]).encode())
    for column in (share.labels, share.weights, share.groups):
        digest.update(b"" if column is None else column.data)
    digest.update(digests(share.sets).data)
    return "".join(map(str, share.gather(np.array(digest.hexdigest()))))
