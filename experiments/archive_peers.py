"""What people use to search videos with no labels: Faiss on mean tokens, and PDQ frame hashes."""

import functools
from collections.abc import Sequence
from pathlib import Path

import faiss
import numpy as np
from jaxtyping import Float, Int, UInt8

from spdjax.data.video import Video


def by_mean_token(
    queries: Sequence[Path], sets: Sequence[Path], kept: Path
) -> Int[np.ndarray, "queries sets"]:
    """For each query, all sets by their cosine about the mean. `kept` saves the features."""
    features = _mean_tokens([*dict.fromkeys([*queries, *sets])], kept)
    ours, theirs = (np.array([features[str(p)] for p in paths], "f") for paths in (queries, sets))
    ours, theirs = ours - theirs.mean(0), theirs - theirs.mean(0)
    index = faiss.IndexFlatIP(theirs.shape[1])
    index.add(theirs / np.linalg.norm(theirs, axis=1, keepdims=True))
    return index.search(ours, len(sets))[1]


def by_pdq(queries: Sequence[Path], clips: Sequence[Path]) -> list[Path]:
    """For each query, the clip whose nearest frame hashes are on average the nearest."""
    hashes = [*map(_pdq, clips)]
    starts, stacked = np.cumsum([0, *map(len, hashes[:-1])]), np.concatenate(hashes)

    def nearest(query: Path) -> Path:
        distances = np.bitwise_count(_pdq(query)[:, None] ^ stacked).sum(-1)
        return clips[np.minimum.reduceat(distances, starts, 1).mean(0).argmin()]

    return [*map(nearest, queries)]


def _mean_tokens(paths: list[Path], kept: Path) -> dict[str, Float[np.ndarray, " width"]]:
    saved = np.load(kept) if kept.exists() else {"names": [], "features": []}
    features = dict(zip(saved["names"], saved["features"], strict=True))
    if missing := [str(path) for path in paths if str(path) not in features]:
        from experiments.mean_token import embedder

        features |= zip(missing, map(embedder(bfloat16=True), missing), strict=True)
        np.savez(kept, names=list(features), features=list(features.values()))
    return features


@functools.cache
def _pdq(clip: Path) -> UInt8[np.ndarray, "seconds 32"]:
    import pdqhash

    with Video(clip, threads=1) as video:
        return np.packbits([pdqhash.compute(f.picture())[0] for f in video.sample(1.0)], axis=1)
