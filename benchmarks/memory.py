"""Peak memory of a whole process that trains and encodes, on synthetic data of BBT's size."""

import argparse
import resource
import time

import spdjax
from benchmarks.sets import synthetic
from spdjax import data

SETS, FEATURES, CLASSES = 4667, 512, 15


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("form", choices=("frames", "matrices"))
    parser.add_argument("--recipe", default="paper")
    parser.add_argument("--frames", type=int, default=45, help="in each set")
    args = parser.parse_args()
    clips = synthetic(SETS, args.frames, FEATURES, CLASSES)
    sets: data.Sets = clips
    if args.form == "matrices":
        sets = data.Matrices(data.covariances(clips), labels=clips.labels)
    del clips
    size = sum(item.nbytes for item in sets)
    start = time.perf_counter()
    spdjax.fit(sets, recipe=args.recipe, epochs=2 if args.recipe == "paper" else None).encode(sets)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    print(
        f"Synthetic {args.form}, {args.recipe} recipe: data {size / 1e9:.2f} GB, "
        f"peak {peak / 1e9:.2f} GB, {time.perf_counter() - start:.0f} s"
    )


if __name__ == "__main__":
    main()
