"""Many clips and photo sets go through a pretrained network at once, and are pooled."""

from collections.abc import Callable, Iterable

import jax
import numpy as np

from spdjax import devices, linalg
from spdjax.data import patches
from spdjax.data.patch_sets import PatchSet, PatchSets
from spdjax.data.pictures import is_clip
from spdjax.data.preprocessing import holds_pictures
from spdjax.data.reading import in_threads, stored_array
from spdjax.data.sources import Found, Item, Note, is_stored
from spdjax.features import Extractor, Moments
from spdjax.progress import track
from spdjax.threads import CORES

_MOST_WORKERS = 16  # more would only queue for the network


@linalg.lapack.single_threaded()
def extract(found: Found, extractor: Extractor, progress: bool, note: Note) -> PatchSets:
    """Pool each set's tokens. While one thread waits for the network, the others decode."""
    count, width, device = len(found.items), extractor.network.width, devices.current()
    workers = min(CORES + 1, _MOST_WORKERS, count)

    def pool(item: Item, name: str, while_wanted: Callable) -> PatchSet:
        item = pictures_in(item, name) if is_stored(item) else item
        contents = patches.fingerprint(item)
        chunks = patches.chunks(
            item, extractor, whole=False, contents=contents, note=note, threads=-(-CORES // workers)
        )
        with jax.default_device(device):  # the caller's choice does not reach other threads
            return pooled(while_wanted(chunks), width, is_clip(item), int(contents[:16], 16))

    sets = track(in_threads(pool, workers, found.items, found.names), "Extracting", progress, count)
    return PatchSets.joined(sets, count, width, **found.columns, preprocessing=extractor)


def pooled(chunks: Iterable[patches.Chunk], width: int, timed: bool, digest: int = 0) -> PatchSet:
    """One set, from the chunks of its tokens, which are `width` wide."""
    moments, summary = Moments.empty(width), np.zeros(width, np.float32)
    for chunk in chunks:
        moments = Moments.sum([moments, chunk.moments])
        summary += chunk.summary.sum(0, np.float32)
    return PatchSet.of(moments, summary / max(moments.frames, 1), timed, digest)


def pictures_in(item: Item, name: str) -> np.ndarray:
    if not holds_pictures(array := stored_array(item)):
        raise ValueError(
            f"{name} holds {array.dtype} of shape {array.shape}, but a pretrained network reads "
            "videos, pictures, or arrays of uint8 (frames, height, width) with or without 3 colours"
        )
    return array
