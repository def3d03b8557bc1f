"""Time spdjax beside its peers, and write the table."""

import argparse
import importlib
from pathlib import Path

from benchmarks.timing import Options
from spdjax import devices

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="+")
parser.add_argument("--quick", action="store_true")
parser.add_argument("--data", type=Path)
parser.add_argument("--accelerator", choices=devices.ACCELERATORS, default="auto")
args = parser.parse_args()
devices.select(args.accelerator)
for suite in args.suites:
    for row in importlib.import_module(f"benchmarks.{suite}").rows(Options(args.quick, args.data)):
        print(f"{row.peer_seconds / row.seconds:6.1f}x", row, flush=True)
