"""Score hashing and quantisation methods against code length, by true Euclidean neighbours."""

import argparse
import itertools
import json
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from experiments.hashing import outputs
from experiments.hashing.problem import Problem, load, true_neighbours
from experiments.hashing.sweep import METHODS, RECALL_AT, score
from spdjax import devices
from spdjax.arguments import ACCELERATORS
from spdjax.progress import track
from spdjax.storage import replacing


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        run(args)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


def run(args: argparse.Namespace) -> None:
    devices.select(args.accelerator)
    problem = load(args.data, args.queries)
    if len(problem.train) > args.train:
        rows = np.random.default_rng(args.seed).choice(
            len(problem.train), args.train, replace=False
        )
        problem = problem._replace(train=problem.train[np.sort(rows)])
    name = args.data.resolve().stem
    settings = {"data": name, "checksum": _checksum(problem), "k": args.k, "seed": args.seed}
    settings |= {role: len(part) for role, part in problem._asdict().items()}
    # A run with other settings has its own folder, so that it replaces no earlier result.
    folder = args.out / f"{name}-{zlib.crc32(json.dumps(settings).encode()):08x}"
    record = folder / "results.json"
    results: outputs.Results = json.loads(record.read_text())["results"] if record.exists() else {}

    jobs = itertools.product(args.bits, args.methods)
    missing = [(bits, method) for bits, method in jobs if str(bits) not in results.get(method, {})]
    if missing:
        neighbours = true_neighbours(problem.database, problem.queries, max(args.k, RECALL_AT))
        folder.mkdir(parents=True, exist_ok=True)
    for bits, method in track(missing, "Fitting and scoring", show=True):
        scores = score(METHODS[method], bits, problem, neighbours, args.k, args.seed)
        results.setdefault(method, {})[str(bits)] = scores
        with replacing(record) as scratch:
            scratch.write_text(json.dumps({"settings": settings, "results": results}, indent=1))

    title = "{data}: {database:,} items, {queries:,} queries, trained on {train:,}".format(
        **settings
    )
    tables = outputs.tables(results, args.k)
    (folder / "tables.md").write_text(tables, "utf-8")
    outputs.plot(results, args.k, title, folder / "plot.png")
    print(title, tables, f"Wrote results.json, tables.md and plot.png to {folder}", sep="\n\n")


def _checksum(problem: Problem) -> int:
    total = 0
    for part in problem:
        for start in range(0, len(part), 4096):
            total = zlib.crc32(part[start : start + 4096].tobytes(), total)
    return total


def _parser() -> argparse.ArgumentParser:
    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
        return int(text)

    parser = argparse.ArgumentParser(
        prog="python -m experiments.hashing",
        description=__doc__,
        epilog="Each result is kept as it finishes, and the same command resumes.",
    )
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        required=True,
        help="a TEXMEX or MNIST folder, an ann-benchmarks HDF5 file, or one file of vectors",
    )
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="default: all")
    add("--bits", nargs="+", type=count, default=[32, 64, 128, 256, 512], help="default: 32 to 512")
    add("--k", type=count, default=100, help="true neighbours a query, for mAP (%(default)s)")
    add("--train", type=count, default=20_000, help="the most training rows (%(default)s)")
    add("--queries", type=count, default=1000, help="the most queries (%(default)s)")
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("results/hashing"), help="default: %(default)s")
    add("--accelerator", choices=ACCELERATORS, default="auto")
    return parser


if __name__ == "__main__":
    main()
