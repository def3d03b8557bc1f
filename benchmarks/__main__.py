"""Time spdjax beside its peers, and write one table and one chart."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from benchmarks import results
from benchmarks.timing import Options
from spdjax import devices
from spdjax.arguments import ACCELERATORS

_NOT_SUITES = {
    "__main__",
    "large_archive",
    "limits",
    "growth",
    "memory",
    "results",
    "sets",
    "timing",
    "torch_network",
}


def main() -> None:
    modules = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
    suites = sorted(modules - _NOT_SUITES)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; by default all")
    parser.add_argument("--quick", action="store_true", help="fewer and smaller rows")
    parser.add_argument("--data", type=Path, help="the folder of real sets; else synthetic ones")
    parser.add_argument("--accelerator", choices=ACCELERATORS, default="auto")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"))
    args = parser.parse_args()
    if unknown := set(args.suites) - set(suites):
        parser.error(f"no suite is named {', '.join(unknown)}")
    try:
        devices.select(args.accelerator)
    except ValueError as error:
        parser.error(str(error))
    options = Options(args.quick, args.data)
    for suite in args.suites or suites:
        rows = []
        for row in importlib.import_module(f"benchmarks.{suite}").rows(options):
            print(results.line(suite, row), flush=True)
            rows.append(row)
        results.keep(args.out, suite, rows)
    print(f"Wrote {results.summarise(args.out)} and its chart")


main()
