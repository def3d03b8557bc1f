"""The command behind every experiment on image sets: load, run each method, write the tables."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from experiments import runs, tables
from experiments.download import locate
from experiments.experiment import Experiment, resplit, synthesise
from experiments.methods import METHODS
from spdjax import data, devices, storage
from spdjax.arguments import ACCELERATORS
from spdjax.cli.parser import fraction, positive, whole
from spdjax.data.sets import digests

_TRAIN_FRACTION = 0.7


def main(experiment: Experiment, arguments: Sequence[str] | None = None) -> None:
    args = _parser(experiment).parse_args(arguments)
    try:
        devices.select(args.accelerator)
        _compare(experiment, args)
    except (OSError, ValueError, TypeError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted: the same command resumes after the last finished method")


def _parser(experiment: Experiment) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m experiments.{experiment.name}",
        description=f"Train and compare methods on {experiment.title or 'any labelled sets'}.",
    )
    source = parser.add_mutually_exclusive_group(required=experiment.shape is None)
    source.add_argument("--data", type=Path, help="a folder or file that spdjax.data.load reads")
    if experiment.shape:
        source.add_argument("--synthetic", action="store_true", help="random data of its shapes")
    parser.set_defaults(synthetic=False)
    add = parser.add_argument
    add("--features", help="dinov2-small or a folder of weights, in place of pixels")
    add("--size", type=positive, help="the side that pictures are reduced to (default: 20)")
    add("--equalize", action="store_true", help="equalise each picture's histogram")
    add("--frames-axis", choices=("first", "last"), help="where arrays hold their frames")
    add(
        "--train-fraction",
        "--train-share",
        type=fraction,
        default=experiment.train_fraction,
        help="split at random, with this fraction of each class for training",
    )
    add("--accelerator", choices=ACCELERATORS, default="auto")
    add(
        "--methods",
        nargs="+",
        type=_method,
        choices=[*METHODS, "all"],
        default=["spdhnet", "kernel"],
        metavar="METHOD",
        help=f"all, or some of {', '.join(METHODS)} (default: spdhnet kernel)",
    )
    add("--seeds", type=positive, default=1, help="how many seeds to run (default: 1)")
    add("--seed", type=whole, default=0, help="the first seed (default: 0)")
    add("--bits", type=positive, default=64, help="the length of a code (default: 64)")
    add("--output", type=Path, help=f"the results' folder (default: results/{experiment.name})")
    add(
        "--redo",
        nargs="+",
        type=_method,
        choices=METHODS,
        default=[],
        metavar="METHOD",
        help="run these again",
    )
    add("--retime", action="store_true", help="time the distances of finished runs again")
    add = parser.add_argument_group("the paper's settings for SPDNet and SPDHNet").add_argument
    add("--dims", type=positive, nargs="+", help="the widths, such as 400 200 100 50")
    add("--epochs", type=positive)
    add("--batch-size", type=positive)
    add("--learning-rate", type=float)
    return parser


def _method(name: str) -> str:
    """The kernel machine may also be called "default", as in `spdjax.fit`."""
    return "kernel" if name == "default" else name


def _load(experiment: Experiment, args: argparse.Namespace) -> data.Sets:
    if args.synthetic and experiment.shape:
        if args.features:
            raise ValueError("synthetic sets are not pictures: leave out --features")
        return synthesise(experiment.shape)
    path = args.data or locate(experiment)
    settings = data.Preprocessing(args.size, equalize=args.equalize, frames_axis=args.frames_axis)
    sets = data.load(path, settings, features=args.features, progress=True)
    if sets.labels is None:
        raise ValueError(f"{path} has no labels: put each class in a folder of its own")
    return sets


def _compare(experiment: Experiment, args: argparse.Namespace) -> None:
    names = [name for name in METHODS if {name, "all"} & {*args.methods, *args.redo}]
    folder = args.output or Path("results", experiment.name + "-synthetic" * args.synthetic)
    sets = _load(experiment, args)
    folder.mkdir(parents=True, exist_ok=True)
    digest = "synthetic-" * args.synthetic + runs.fingerprint(digests(sets), sets.labels)
    if isinstance(sets, data.PatchSets):  # their digests are those of the files alone
        digest += f"-{sets.preprocessing.digest}"
    ratio = args.train_fraction or (_TRAIN_FRACTION if sets.is_train is None else None)

    paths: dict[str, list[Path]] = {name: [] for name in names}
    for seed in range(args.seed, args.seed + args.seeds):
        sets = resplit(sets, ratio, seed) if ratio else sets
        if np.all(sets.is_train) or not np.any(sets.is_train):
            raise ValueError("the split leaves no training or no test sets: set --train-fraction")
        for name in names:
            identity = runs.identify(name, digest, sets, vars(args) | {"seed": seed})
            path = runs.path_of(folder, identity)
            if path in paths[name]:  # nothing in this method depends on the seed
                continue
            finished = path.exists() and name not in args.redo
            print(f"{METHODS[name].title}, seed {seed}" + ": kept" * finished, file=sys.stderr)
            if not finished:
                runs.run(path, identity, sets)
            elif args.retime:
                runs.retime(path, identity, sets)
            paths[name].append(path)

    results = {name: list(map(runs.read_json, paths[name])) for name in names}
    _report(folder, experiment, args, _caption(experiment, args, sets, bool(ratio)), results)


def _caption(
    experiment: Experiment, args: argparse.Namespace, sets: data.Sets, random: bool
) -> str:
    train = np.count_nonzero(np.asarray(sets.is_train))
    classes = len(np.unique(np.asarray(sets.labels)))
    caption = (
        f"{train:,} training and {len(sets) - train:,} test sets, split "
        f"{'at random' if random else 'as given'}; {sets.features} features, {classes} classes; "
        f"{args.bits} bits; {args.seeds} seed(s) from {args.seed}; {devices.current().device_kind}."
    )
    if isinstance(sets, data.PatchSets):
        caption += f" The matrices are those of the patch tokens of {args.features}."
    for option in METHODS["spdnet"].options:
        if option != "seed" and (value := getattr(args, option)) is not None:
            caption += f" The paper's networks have {option} = {value}."
    if args.synthetic:
        return f"SYNTHETIC data, which says nothing of accuracy on {experiment.title}: {caption}"
    if (shape := experiment.shape) and len(sets) != shape.train + shape.test:
        return (
            f"This data is not {experiment.title}, so the paper's figures do not compare: {caption}"
        )
    return caption


def _report(
    folder: Path,
    experiment: Experiment,
    args: argparse.Namespace,
    caption: str,
    results: dict[str, list[runs.Result]],
) -> None:
    summary = tables.summarise(results)
    drawn = tables.tabulate(summary, experiment)
    tables.show(caption, drawn)
    settings = {key: str(v) if isinstance(v, Path) else v for key, v in vars(args).items()}
    header = {"experiment": experiment.name, "description": caption, "jax": jax.__version__}
    paper = {name: figures._asdict() for name, figures in experiment.published.items()}
    figures = {"summary": summary, "runs": results, "paper": paper}
    runs.write_json(folder / "results.json", header | {"settings": settings} | figures)
    with storage.replacing(folder / "results.md") as scratch:
        scratch.write_text(tables.markdown(caption, drawn), encoding="utf-8")
    print(f"Wrote results.json and results.md in {folder}", file=sys.stderr)
