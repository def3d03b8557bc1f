"""Plot the two measurements that motivate spherical hashing (Heo et al. 2012)."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.hashing.problem import Vectors, load
from spdjax import codes, encoders
from spdjax.threads import slices

Curves = dict[str, dict[int, float]]

METHODS: dict[str, Any] = {
    "Hyperspheres": encoders.SphericalHashing,
    "Random hyperplanes (LSH)": encoders.LSH,
    "Learned hyperplanes (ITQ)": encoders.ITQ,
}
LENGTHS = 8, 16, 24, 32, 48, 64
PAIRED_BITS, PAIRED_ROWS = 32, 4000
FEWEST_PAIRS = 100  # a mean over fewer pairs of codes is too noisy to plot


def tightness(x: Vectors, packed: np.ndarray) -> float:
    """The largest distance among the points of one code, averaged over the codes.

    A code with a single point has no such distance, and is left out.
    """
    order, starts = _by_code(packed)
    groups = (x[rows] for rows in np.split(order, starts[1:]) if len(rows) > 1)
    widths = [max(_distances(g[some], g).max() for some in slices(len(g), 1024)) for g in groups]
    return float(np.mean(widths)) if widths else np.nan


def common_ones(x: Vectors, packed: np.ndarray, fewest: int = FEWEST_PAIRS) -> dict[int, float]:
    """The largest distance between the points of two codes, averaged by the bits that both set."""
    order, starts = _by_code(packed)
    table = _distances(x[order], x[order])
    largest = np.maximum.reduceat(np.maximum.reduceat(table, starts, 0), starts, 1)
    bits = codes.unpack(packed[order[starts]]).astype(np.float32)
    pairs = np.triu_indices(len(starts), 1)
    common = (bits @ bits.T).astype(int)[pairs]
    counts, sums = np.bincount(common), np.bincount(common, largest[pairs])
    return {int(n): float(sums[n] / counts[n]) for n in np.flatnonzero(counts >= fewest)}


def measure(x: Vectors, seed: int) -> tuple[Curves, Curves]:
    """Each method's tightness by the code's length, and its distances by the common ones."""
    some = np.random.default_rng(seed).permutation(len(x))[:PAIRED_ROWS]
    tight: Curves = {name: {} for name in METHODS}
    common: Curves = {}
    for name, method in METHODS.items():
        for bits in LENGTHS:
            if method is encoders.ITQ and bits > x.shape[1]:
                continue
            packed = method.fit(jax.random.key(seed), x, bits).encode(x)
            tight[name][bits] = tightness(x, packed)
            if bits == PAIRED_BITS:
                common[name] = common_ones(x[some], packed[some])
    return tight, common


def plot(curves: Curves, title: str, x_label: str, y_label: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((5.6, 3.8), layout="constrained")
    axes = figure.subplots()
    for (name, points), marker in zip(curves.items(), "os^", strict=False):
        axes.plot(list(points), list(points.values()), marker=marker, markersize=4, label=name)
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, None))
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m experiments.hashing.spheres", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="as for experiments.hashing")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results/hashing"))
    args = parser.parse_args(argv)
    try:
        x = load(args.data, queries=1).database
        tight, common = measure(x, args.seed)
    except (ValueError, OSError) as error:
        parser.exit(1, f"error: {error}\n")

    args.out.mkdir(parents=True, exist_ok=True)
    name = args.data.resolve().stem
    plot(
        tight,
        f"Tightness: {name}, {len(x):,} points",
        "Bits in a code",
        "Mean largest distance within a code",
        args.out / "spheres-tightness.png",
    )
    plot(
        common,
        f"Common ones: {name}, {min(len(x), PAIRED_ROWS):,} points",
        f"Bits that both codes set, of {PAIRED_BITS}",
        "Mean largest distance between two codes",
        args.out / "spheres-common-ones.png",
    )
    for title, curves in ("Tightness", tight), ("Common ones", common):
        for method, points in curves.items():
            print(f"{title}, {method}:", ", ".join(f"{n}: {y:.4g}" for n, y in points.items()))
    print(f"Wrote spheres-tightness.png and spheres-common-ones.png to {args.out}")


def _by_code(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows that puts equal codes together, and the place where each code starts."""
    _, numbers, counts = np.unique(packed, axis=0, return_inverse=True, return_counts=True)
    return numbers.ravel().argsort(), counts.cumsum() - counts


def _distances(a: Vectors, b: Vectors) -> np.ndarray:
    centre = b.mean(0, dtype=float)
    a, b = a - centre, b - centre
    return np.sqrt(np.maximum(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T, 0))


if __name__ == "__main__":
    main()
